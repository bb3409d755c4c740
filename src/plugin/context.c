#include "plugin/context.h"

hr_status hr_check_cancel(hr_context *context, hr_error *err)
{
    return context->stopped(context) ? hr_fail(err, HR_CANCELLED, "the job was cancelled") : HR_OK;
}

hr_status hr_retry(hr_context *context, int *failures, hr_error *err)
{
    if (err->status != HR_UNAVAILABLE || *failures >= context->max_retries)
        return err->status;
    double pause = context->initial_backoff * (1 << HR_MIN(*failures, 30));
    double until = hr_seconds() + HR_MIN(pause, context->max_backoff);
    ++*failures;
    while (hr_seconds() < until) {
        HR_TRY(hr_check_cancel(context, err));
        hr_sleep_ms(HR_POLL_MS);
    }
    return HR_OK;
}

int64_t hr_task_index(const hr_task *task)
{
    return task->index;
}

const char *hr_task_attempt(const hr_task *task)
{
    return task->attempt;
}

void hr_count(json_t **counters, const char *counter, int64_t amount)
{
    if (!*counters)
        *counters = json_object();
    amount += json_integer_value(json_object_get(*counters, counter));
    json_object_set_new(*counters, counter, json_integer(amount));
}

void hr_count_all(json_t **counters, const json_t *more)
{
    const char *name;
    json_t *amount;
    json_object_foreach ((json_t *)more, name, amount)
        hr_count(counters, name, json_integer_value(amount));
}

void hr_task_count(hr_task *task, const char *counter, int64_t amount)
{
    hr_count(&task->counters, counter, amount);
}

hr_status hr_step_emit(hr_step *step, hr_batch *batch, hr_error *err)
{
    return hr_batches_add(&step->emitted, batch, err);
}

void hr_step_again(hr_step *step)
{
    step->again = true;
}

void hr_step_stop(hr_step *step)
{
    step->stopped = true;
}

void hr_step_count(hr_step *step, const char *counter, int64_t amount)
{
    hr_count(step->counters, counter, amount);
}

hr_status hr_task_reject(hr_task *task, const hr_batch *batch, int64_t row, const char *reason,
                         hr_error *err)
{
    return task->reject(task, batch, task->rows_before, row, reason, err);
}
