/* Calls the source's keep_alive, also while no other thread of the job is awake. */
#include "engine/run.h"

#define BEAT_SECONDS 0.5

struct hr_heartbeat {
    hr_run *run;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
    bool stopped;
};

static void *beat(void *argument)
{
    hr_heartbeat *heartbeat = argument;
    pthread_mutex_lock(&heartbeat->lock);
    for (double next = hr_seconds() + BEAT_SECONDS; !heartbeat->stopped;) {
        if (hr_seconds() < next) {
            hr_wait_briefly(&heartbeat->stopping, &heartbeat->lock);
            continue;
        }
        pthread_mutex_unlock(&heartbeat->lock);
        heartbeat->run->source_ops->keep_alive(heartbeat->run->source);
        next = hr_seconds() + BEAT_SECONDS;
        pthread_mutex_lock(&heartbeat->lock);
    }
    pthread_mutex_unlock(&heartbeat->lock);
    return NULL;
}

hr_status hr_heartbeat_start(hr_run *run, hr_error *err)
{
    if (!run->source_ops->keep_alive || run->heartbeat)
        return HR_OK;
    hr_heartbeat *heartbeat = malloc(sizeof *heartbeat);
    if (!heartbeat)
        return hr_no_memory(err);
    *heartbeat = (hr_heartbeat){
        .run = run, .lock = PTHREAD_MUTEX_INITIALIZER, .stopping = PTHREAD_COND_INITIALIZER};
    hr_status rc = hr_thread_start(&heartbeat->thread, beat, heartbeat, err);
    if (rc == HR_OK)
        run->heartbeat = heartbeat;
    else
        free(heartbeat);
    return rc;
}

void hr_heartbeat_stop(hr_run *run)
{
    hr_heartbeat *heartbeat = run->heartbeat;
    if (!heartbeat)
        return;
    bool halted = atomic_exchange(&run->halted, true); /* ends a call in flight */
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->stopped = true;
    pthread_cond_signal(&heartbeat->stopping);
    pthread_mutex_unlock(&heartbeat->lock);
    pthread_join(heartbeat->thread, NULL);
    run->halted = halted;
    run->heartbeat = NULL;
    free(heartbeat);
}
