#include "engine/prefetch.h"

#include "engine/run.h"

typedef struct waiting {
    struct waiting *next;
    hr_batch *batch;
    size_t bytes;
} waiting;

struct hr_prefetcher {
    hr_pull_fn *pull;
    void *input;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    waiting *first, *last;
    int64_t rows, enough_rows;
    size_t bytes, enough_bytes;
    bool ended, closing;
    hr_error error;
};

/* False once no more are wanted. */
static bool push(hr_prefetcher *self, waiting *item)
{
    pthread_mutex_lock(&self->lock);
    *(self->first ? &self->last->next : &self->first) = item;
    self->last = item;
    self->rows += hr_batch_rows(item->batch);
    self->bytes += item->bytes;
    pthread_cond_signal(&self->changed);
    while (!self->closing && self->first && self->rows >= self->enough_rows &&
           self->bytes >= self->enough_bytes)
        pthread_cond_wait(&self->changed, &self->lock);
    bool more = !self->closing;
    pthread_mutex_unlock(&self->lock);
    return more;
}

static void *pull_all(void *argument)
{
    hr_prefetcher *self = argument;
    hr_error error;
    hr_batch *batch;
    hr_status rc;
    while ((rc = self->pull(self->input, &batch, &error)) == HR_OK && batch) {
        waiting *item = malloc(sizeof *item);
        if (!item) {
            hr_batch_free(batch);
            rc = hr_no_memory(&error);
            break;
        }
        *item = (waiting){.batch = batch, .bytes = hr_batch_bytes(batch) + HR_KIB};
        if (!push(self, item))
            break;
    }
    pthread_mutex_lock(&self->lock);
    if (rc != HR_OK)
        self->error = error;
    self->ended = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

hr_status hr_prefetcher_open(hr_prefetcher **out, hr_pull_fn *pull, void *input, int64_t rows,
                             size_t bytes, hr_error *err)
{
    hr_prefetcher *self = *out = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (hr_prefetcher){.pull = pull,
                            .input = input,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .changed = PTHREAD_COND_INITIALIZER,
                            .enough_rows = rows,
                            .enough_bytes = bytes};
    hr_status rc = hr_thread_start(&self->thread, pull_all, self, err);
    if (rc != HR_OK) {
        free(self);
        *out = NULL;
    }
    return rc;
}

static hr_batch *pop(hr_prefetcher *self)
{
    waiting *item = self->first;
    hr_batch *batch = item->batch;
    self->first = item->next;
    self->rows -= hr_batch_rows(batch);
    self->bytes -= item->bytes;
    free(item);
    return batch;
}

bool hr_prefetcher_poll(hr_prefetcher *prefetcher, hr_batch **out, hr_error *err)
{
    pthread_mutex_lock(&prefetcher->lock);
    if (!prefetcher->first && !prefetcher->ended)
        hr_wait_briefly(&prefetcher->changed, &prefetcher->lock);
    bool came = prefetcher->first || prefetcher->ended;
    *out = prefetcher->first ? pop(prefetcher) : NULL;
    err->status = HR_OK;
    if (!*out && prefetcher->ended)
        *err = prefetcher->error;
    pthread_cond_signal(&prefetcher->changed);
    pthread_mutex_unlock(&prefetcher->lock);
    return came;
}

void hr_prefetcher_close(hr_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->closing = true;
    pthread_cond_signal(&prefetcher->changed);
    pthread_mutex_unlock(&prefetcher->lock);
    pthread_join(prefetcher->thread, NULL);
    while (prefetcher->first)
        hr_batch_free(pop(prefetcher));
    free(prefetcher);
}
