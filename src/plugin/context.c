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

void hr_task_count(hr_task *task, const char *counter, int64_t amount)
{
    amount += json_integer_value(json_object_get(task->counters, counter));
    json_object_set_new(task->counters, counter, json_integer(amount));
}

hr_status hr_task_reject(hr_task *task, const hr_batch *batch, int64_t row, const char *reason,
                         hr_error *err)
{
    return task->reject(task, batch, task->rows_before, row, reason, err);
}
