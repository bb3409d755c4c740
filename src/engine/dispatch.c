/* Has the tasks that are not done yet done: on threads, or by the job's runner. */
#include "engine/mirror.h"
#include "engine/pipe.h"
#include "engine/relay.h"

static hr_status write_order(hr_buf *out, const hr_lead *lead, size_t task, hr_error *err)
{
    hr_order order = hr_lead_order(lead, task);
    return hr_order_write(out, &order, lead->run, err);
}

static hr_status do_task(void *user, size_t task, hr_error *err)
{
    hr_lead *lead = user;
    hr_result *result = &lead->results[task];
    if (result->done || hr_mirror_skips(lead, task)) {
        hr_relays_pass(lead->run, task);
        return result->done ? HR_OK : hr_mirror_settle(lead, task, err);
    }
    hr_buf sent = {0}, receipt = {0};
    hr_order order = {0};
    hr_status rc = write_order(&sent, lead, task, err);
    if (rc == HR_OK)
        rc = hr_order_read(&order, hr_buf_bytes(&sent), NULL, err);
    if (rc == HR_OK)
        rc = hr_work_do(lead->run, &order, &receipt,
                        hr_work_gives_rows(lead->run, &lead->shape) ? &result->rows : NULL, err);
    if (rc == HR_OK) {
        hr_relays_pass(lead->run, task);
        rc = hr_lead_accept(lead, task, hr_buf_bytes(&receipt), err);
    }
    hr_order_clear(&order);
    hr_buf_free(&sent);
    hr_buf_free(&receipt);
    return rc;
}

static hr_status submit(hr_lead *lead, size_t task, hr_error *err)
{
    const hr_control *control = lead->run->control;
    hr_buf sent = {0};
    hr_status rc = hr_check_cancel(&lead->run->context, err);
    if (rc == HR_OK)
        rc = write_order(&sent, lead, task, err);
    size_t leaves = lead->shape.purpose == HR_PURPOSE_SKETCH ? lead->shape.parcels : 0;
    if (rc == HR_OK && lead->shape.parcels)
        rc = control->runner->submit_with_parcels(control->runner_user, task, hr_buf_bytes(&sent),
                                                  leaves, err);
    else if (rc == HR_OK)
        rc = control->runner->submit(control->runner_user, task, hr_buf_bytes(&sent), err);
    hr_buf_free(&sent);
    return rc;
}

static hr_status take_in(hr_lead *lead, size_t task, hr_bytes receipt,
                         struct ArrowArrayStream *rows, hr_error *err)
{
    if (task >= lead->n_tasks || lead->results[task].done ||
        (hr_work_gives_rows(lead->run, &lead->shape) && !rows->release))
        return hr_fail(err, HR_CALLBACK,
                       "the runner's answer for task %zu was not asked for, or lacks its rows",
                       task);
    hr_result *result = &lead->results[task];
    hr_pile_clear(&result->rows);
    hr_batches sent = {0};
    hr_status rc =
        hr_work_gives_rows(lead->run, &lead->shape) ? hr_batches_read(&sent, rows, err) : HR_OK;
    for (size_t i = 0; rc == HR_OK && i < sent.count; i++)
        rc = hr_pile_add(&result->rows, sent.items[i], err);
    hr_batches_clear(&sent);
    HR_TRY(rc);
    HR_TRY(hr_lead_accept(lead, task, receipt, err));
    hr_run *run = lead->run;
    run->rows += result->receipt.tally.rows_read;
    run->bytes += result->receipt.tally.bytes_read;
    run->finished_splits += (int64_t)hr_lead_order(lead, task).splits.n_splits;
    return HR_OK;
}

static hr_status wait_briefly(hr_lead *lead, size_t *running, hr_error *err)
{
    const hr_control *control = lead->run->control;
    size_t task = 0;
    hr_buf receipt = {0};
    struct ArrowArrayStream rows = {0};
    hr_status rc = hr_check_cancel(&lead->run->context, err);
    if (rc == HR_OK)
        rc = control->runner->wait(control->runner_user, &task, &receipt, &rows, err);
    if (rc == HR_OK)
        rc = hr_buf_status(&receipt, err);
    if (rc == HR_OK && receipt.size) {
        --*running;
        rc = take_in(lead, task, hr_buf_bytes(&receipt), &rows, err);
    }
    if (rows.release)
        rows.release(&rows);
    hr_buf_free(&receipt);
    return rc;
}

bool hr_lead_sends_away(const hr_lead *lead)
{
    const hr_run *run = lead->run;
    return run->control->runner && !(run->source_traits & HR_SOURCE_LOCAL) &&
           !(lead->shape.purpose == HR_PURPOSE_ROWS && hr_some_sink_is(run, HR_SINK_LOCAL)) &&
           !(run->mirror && hr_order_has(run, &lead->shape, HR_TRANSFORM_SEQUENTIAL));
}

hr_status hr_lead_dispatch(hr_lead *lead, hr_error *err)
{
    hr_run *run = lead->run;
    if (!hr_lead_sends_away(lead))
        return hr_parallel_for(&run->context, lead->n_tasks, do_task, lead, err);
    hr_status rc = HR_OK;
    size_t running = 0;
    for (size_t task = 0; rc == HR_OK && task < lead->n_tasks; task++) {
        if (lead->results[task].done)
            continue;
        bool skips = hr_mirror_skips(lead, task);
        running += !skips;
        rc = skips ? hr_mirror_settle(lead, task, err) : submit(lead, task, err);
    }
    while (rc == HR_OK && running)
        rc = wait_briefly(lead, &running, err);
    if (rc != HR_OK && run->control->runner->cancel)
        run->control->runner->cancel(run->control->runner_user);
    return rc;
}
