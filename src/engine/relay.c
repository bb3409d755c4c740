#include "engine/relay.h"

#include "base/json.h"

hr_status hr_relays_start(hr_run *run, size_t n_tasks, hr_error *err)
{
    hr_relays_end(run);
    if (!(run->relays = calloc(run->spec.n_steps + 1, sizeof *run->relays)))
        return hr_no_memory(err);
    for (size_t i = 0; i < run->spec.n_steps; i++) {
        if (!(hr_step_traits(run, i) & HR_TRANSFORM_SEQUENTIAL))
            continue;
        run->relays[i] = (hr_relay){.ops = hr_step_ops(run, i),
                                    .state = run->transforms[i],
                                    .lock = PTHREAD_MUTEX_INITIALIZER,
                                    .moved = PTHREAD_COND_INITIALIZER,
                                    .passed = calloc(n_tasks + 1, sizeof(bool)),
                                    .n_tasks = n_tasks};
        if (!run->relays[i].passed)
            return hr_no_memory(err);
    }
    return HR_OK;
}

void hr_relay_pass(hr_relay *relay, size_t task)
{
    pthread_mutex_lock(&relay->lock);
    relay->passed[task] = true;
    while (relay->passed[relay->turn])
        relay->turn++;
    pthread_cond_broadcast(&relay->moved);
    pthread_mutex_unlock(&relay->lock);
}

void hr_relays_pass(hr_run *run, size_t task)
{
    for (size_t i = 0; run->relays && i < run->spec.n_steps; i++)
        if (run->relays[i].ops)
            hr_relay_pass(&run->relays[i], task);
}

void hr_relays_end(hr_run *run)
{
    for (size_t i = 0; run->relays && i < run->spec.n_steps; i++) {
        hr_relay *relay = &run->relays[i];
        if (relay->opened && relay->ops->open && relay->ops->close)
            relay->ops->close(relay->state);
        free(relay->passed);
    }
    free(run->relays);
    run->relays = NULL;
}

static hr_status open_state(hr_relay *relay, hr_step *step, hr_error *err)
{
    if (!relay->opened && relay->ops->open)
        HR_TRY(relay->ops->open(relay->state, step, &relay->state, err));
    relay->opened = true;
    if (!relay->saved)
        return HR_OK;
    hr_buf bytes = {0};
    hr_status rc = hr_json_to_bytes(&bytes, relay->saved, err);
    if (rc == HR_OK && (rc = relay->ops->restore(relay->state, hr_buf_bytes(&bytes), err)) == HR_OK)
        relay->saved = NULL;
    hr_buf_free(&bytes);
    return rc;
}

hr_status hr_relay_take(hr_run *run, size_t index, hr_step *step, size_t task, hr_error *err)
{
    hr_relay *relay = &run->relays[index];
    for (;;) {
        HR_TRY(hr_check_cancel(&run->context, err));
        pthread_mutex_lock(&relay->lock);
        if (relay->turn < task)
            hr_wait_briefly(&relay->moved, &relay->lock);
        bool ours = relay->turn == task;
        pthread_mutex_unlock(&relay->lock);
        if (ours)
            return open_state(relay, step, err);
    }
}
