#include "engine/merge.h"

/* What each thread may read ahead, if the budget allows. */
#define BYTES_AHEAD (16 * HR_MIB)

typedef struct waiting {
    struct waiting *next;
    hr_batch *batch;
    size_t bytes;
} waiting;

/* One split's batches. */
typedef struct lane {
    waiting *first, *last;
    size_t bytes;
    bool finished;
    hr_tally tally;
} lane;

struct hr_merge {
    hr_run *run;
    const hr_order *order;
    hr_rejects *rejects;
    hr_tally *tally;
    pthread_t *threads;
    size_t n_threads;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    lane *lanes;
    size_t head, next; /* the lane being taken from, and the first that no thread has */
    size_t bytes, most_bytes;
    bool closing;
    hr_error error;
};

/* The lane at the head has a share of its own, so that those behind it can never starve it. */
static bool has_room(const hr_merge *merge, size_t index)
{
    if (index == merge->head)
        return merge->lanes[index].bytes < merge->most_bytes / 4;
    return merge->bytes < merge->most_bytes;
}

static hr_status push(hr_merge *merge, size_t index, hr_batch *batch, hr_error *err)
{
    waiting *item = malloc(sizeof *item);
    if (!item) {
        hr_batch_free(batch);
        return hr_no_memory(err);
    }
    *item = (waiting){.batch = batch, .bytes = hr_batch_bytes(batch) + HR_KIB};
    lane *own = &merge->lanes[index];
    pthread_mutex_lock(&merge->lock);
    *(own->first ? &own->last->next : &own->first) = item;
    own->last = item;
    own->bytes += item->bytes;
    merge->bytes += item->bytes;
    pthread_cond_broadcast(&merge->changed);
    while (!merge->closing && !has_room(merge, index))
        pthread_cond_wait(&merge->changed, &merge->lock);
    pthread_mutex_unlock(&merge->lock);
    return HR_OK;
}

static hr_status fill_lane(hr_merge *merge, size_t index, hr_error *err)
{
    hr_pipe pipe;
    hr_batch *batch;
    hr_status rc = hr_pipe_open(&pipe, merge->run, merge->order, index, 1, merge->rejects, err);
    while (rc == HR_OK && (rc = hr_pipe_next(&pipe, &batch, err)) == HR_OK && batch)
        rc = push(merge, index, batch, err);
    pthread_mutex_lock(&merge->lock);
    if (rc != HR_OK) {
        hr_keep_first_cause(&merge->error, err);
        merge->run->halted = true;
    }
    merge->lanes[index].tally = pipe.tally;
    merge->lanes[index].finished = true;
    pthread_cond_broadcast(&merge->changed);
    pthread_mutex_unlock(&merge->lock);
    hr_pipe_close(&pipe);
    return rc;
}

static void *fill_lanes(void *argument)
{
    hr_merge *merge = argument;
    hr_error error;
    for (bool more = true; more;) {
        pthread_mutex_lock(&merge->lock);
        while (!merge->closing && merge->next < merge->order->splits.n_splits &&
               !has_room(merge, merge->next))
            pthread_cond_wait(&merge->changed, &merge->lock);
        size_t index = merge->next++;
        more = !merge->closing && index < merge->order->splits.n_splits;
        pthread_mutex_unlock(&merge->lock);
        more = more && fill_lane(merge, index, &error) == HR_OK;
    }
    return NULL;
}

hr_status hr_merge_open(hr_merge **out, hr_run *run, const hr_order *order, hr_rejects *rejects,
                        hr_tally *tally, hr_error *err)
{
    hr_merge *merge = *out = malloc(sizeof *merge);
    if (!merge)
        return hr_no_memory(err);
    size_t n_threads = HR_MIN((size_t)run->context.threads, order->splits.n_splits);
    *merge = (hr_merge){
        .run = run,
        .order = order,
        .rejects = rejects,
        .tally = tally,
        .threads = calloc(n_threads + 1, sizeof *merge->threads),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .lanes = calloc(order->splits.n_splits + 1, sizeof *merge->lanes),
        .most_bytes = HR_MAX(HR_MIN(run->context.memory / 4, n_threads * BYTES_AHEAD), HR_KIB)};
    if (!merge->threads || !merge->lanes)
        return hr_no_memory(err);
    for (; merge->n_threads < n_threads; merge->n_threads++)
        HR_TRY(hr_thread_start(&merge->threads[merge->n_threads], fill_lanes, merge, err));
    return HR_OK;
}

static hr_batch *pop(hr_merge *merge, lane *from)
{
    waiting *item = from->first;
    hr_batch *batch = item->batch;
    from->first = item->next;
    from->bytes -= item->bytes;
    merge->bytes -= item->bytes;
    free(item);
    return batch;
}

hr_status hr_merge_next(hr_merge *merge, hr_batch **out, hr_error *err)
{
    *out = NULL;
    hr_status rc = HR_OK;
    while (rc == HR_OK && !*out && merge->head < merge->order->splits.n_splits) {
        rc = hr_check_cancel(&merge->run->context, err);
        pthread_mutex_lock(&merge->lock);
        lane *head = &merge->lanes[merge->head];
        if (merge->error.status != HR_OK) {
            *err = merge->error;
            rc = err->status;
        } else if (rc == HR_OK && head->first) {
            *out = pop(merge, head);
        } else if (rc == HR_OK && head->finished) {
            rc = hr_tally_add(merge->tally, &head->tally, err);
            hr_tally_clear(&head->tally);
            merge->head++;
        } else if (rc == HR_OK) {
            hr_wait_briefly(&merge->changed, &merge->lock);
        }
        pthread_cond_broadcast(&merge->changed);
        pthread_mutex_unlock(&merge->lock);
    }
    return rc;
}

void hr_merge_close(hr_merge *merge)
{
    if (!merge)
        return;
    pthread_mutex_lock(&merge->lock);
    merge->closing = true;
    bool early = merge->head < merge->order->splits.n_splits;
    if (early)
        merge->run->halted = true;
    pthread_cond_broadcast(&merge->changed);
    pthread_mutex_unlock(&merge->lock);
    for (size_t i = 0; i < merge->n_threads; i++)
        pthread_join(merge->threads[i], NULL);
    /* No other task runs beside a merge, so the halt was its own. */
    merge->run->halted = false;
    for (size_t i = 0; merge->lanes && i < merge->order->splits.n_splits; i++) {
        while (merge->lanes[i].first)
            hr_batch_free(pop(merge, &merge->lanes[i]));
        hr_tally_clear(&merge->lanes[i].tally);
    }
    free(merge->lanes);
    free(merge->threads);
    free(merge);
}
