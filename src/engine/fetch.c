#include "engine/fetch.h"

/* In full-sized blocks. Enough that a server never waits while decoding faults in a huge page. */
#define BLOCKS_AHEAD 4
#define QUEUE_SIZE 32

struct hr_fetcher {
    hr_run *run;
    void *reader;

    bool ahead; /* a thread fills `queue` */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    hr_block queue[QUEUE_SIZE];
    size_t taken, added, bytes;
    bool ended, closing;
    hr_error error;
};

size_t hr_block_bytes(const hr_block *block)
{
    return block->batch ? hr_batch_bytes(block->batch) : block->data.size;
}

void hr_block_release(hr_block *block)
{
    hr_batch_free(block->batch);
    if (block->release)
        block->release(block->owner);
    *block = (hr_block){0};
}

static hr_status fetch(hr_fetcher *fetcher, hr_block *out, hr_error *err)
{
    for (int failures = 0;;) {
        *out = (hr_block){0};
        HR_TRY(hr_check_cancel(&fetcher->run->context, err));
        hr_status rc = fetcher->run->source_ops->next(fetcher->reader, out, err);
        if (rc == HR_OK)
            return HR_OK;
        *out = (hr_block){0};
        err->status = rc;
        HR_TRY(hr_retry(&fetcher->run->context, &failures, err));
    }
}

static void *fetch_ahead(void *argument)
{
    hr_fetcher *fetcher = argument;
    pthread_mutex_lock(&fetcher->lock);
    while (!fetcher->ended && !fetcher->closing) {
        if (fetcher->added - fetcher->taken == QUEUE_SIZE ||
            fetcher->bytes >= BLOCKS_AHEAD * fetcher->run->scan.block_bytes) {
            pthread_cond_wait(&fetcher->changed, &fetcher->lock);
            continue;
        }
        pthread_mutex_unlock(&fetcher->lock);
        hr_block block;
        hr_error error;
        hr_status rc = fetch(fetcher, &block, &error);
        pthread_mutex_lock(&fetcher->lock);
        if (rc == HR_OK)
            fetcher->queue[fetcher->added++ % QUEUE_SIZE] = block;
        else
            fetcher->error = error;
        fetcher->bytes += hr_block_bytes(&block);
        fetcher->ended = block.kind == HR_BLOCK_END;
        pthread_cond_broadcast(&fetcher->changed);
    }
    pthread_mutex_unlock(&fetcher->lock);
    return NULL;
}

hr_status hr_fetcher_open(hr_fetcher **out, hr_run *run, const hr_scan *scan, hr_bytes split,
                          hr_error *err)
{
    *out = NULL;
    void *reader = NULL;
    for (int failures = 0; run->source_ops->open(run->source, scan, split, &reader, err) != HR_OK;)
        HR_TRY(hr_retry(&run->context, &failures, err));
    hr_fetcher *fetcher = malloc(sizeof *fetcher);
    if (!fetcher) {
        if (run->source_ops->close)
            run->source_ops->close(reader);
        return hr_no_memory(err);
    }
    *(*out = fetcher) = (hr_fetcher){.run = run,
                                     .reader = reader,
                                     .lock = PTHREAD_MUTEX_INITIALIZER,
                                     .changed = PTHREAD_COND_INITIALIZER};
    /* Without the thread, fetching merely waits its turn. */
    fetcher->ahead =
        run->source_traits & HR_SOURCE_REMOTE &&
        hr_thread_start(&fetcher->thread, fetch_ahead, fetcher, &(hr_error){0}) == HR_OK;
    return HR_OK;
}

hr_status hr_fetcher_next(hr_fetcher *fetcher, hr_block *out, hr_error *err)
{
    if (!fetcher->ahead)
        return fetch(fetcher, out, err);
    *out = (hr_block){0};
    for (bool waiting = true; waiting;) {
        HR_TRY(hr_check_cancel(&fetcher->run->context, err));
        pthread_mutex_lock(&fetcher->lock);
        if (fetcher->taken == fetcher->added && !fetcher->ended)
            hr_wait_briefly(&fetcher->changed, &fetcher->lock);
        bool got = fetcher->taken < fetcher->added;
        if (got)
            *out = fetcher->queue[fetcher->taken++ % QUEUE_SIZE];
        fetcher->bytes -= hr_block_bytes(out);
        waiting = !got && !fetcher->ended;
        pthread_cond_broadcast(&fetcher->changed);
        pthread_mutex_unlock(&fetcher->lock);
        if (got)
            return HR_OK;
    }
    *err = fetcher->error;
    return err->status;
}

void hr_fetcher_locate(hr_fetcher *fetcher, const hr_block *block, size_t offset, char *place,
                       size_t size)
{
    *place = 0;
    if (fetcher->run->source_ops->locate)
        fetcher->run->source_ops->locate(fetcher->reader, block, offset, place, size);
}

void hr_fetcher_close(hr_fetcher *fetcher)
{
    if (!fetcher)
        return;
    if (fetcher->ahead) {
        pthread_mutex_lock(&fetcher->lock);
        fetcher->closing = true;
        pthread_cond_broadcast(&fetcher->changed);
        pthread_mutex_unlock(&fetcher->lock);
        pthread_join(fetcher->thread, NULL);
    }
    while (fetcher->taken < fetcher->added)
        hr_block_release(&fetcher->queue[fetcher->taken++ % QUEUE_SIZE]);
    if (fetcher->run->source_ops->close)
        fetcher->run->source_ops->close(fetcher->reader);
    free(fetcher);
}
