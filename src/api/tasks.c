/* A job in pieces, for whoever spreads it over processes. */
#include "api/job.h"

#include "codec/conform.h"

hr_status hr_job_plan(hr_job *job, size_t *n_tasks, hr_error *err)
{
    hr_lead_clear(&job->planned);
    bool writes = json_array_size(json_object_get(job->json, "sinks")) > 0;
    hr_status rc = hr_job_lead(job, &job->planned, writes ? HR_GOAL_WRITE : HR_GOAL_STREAM, err);
    if (rc == HR_OK)
        rc = hr_lead_plan(&job->planned, true, err);
    if (rc == HR_OK)
        hr_progress_erase(job->planned.run);
    else
        hr_lead_clear(&job->planned);
    *n_tasks = job->planned.n_tasks;
    return rc;
}

const hr_type *hr_job_planned_schema(const hr_job *job)
{
    return job->planned.type;
}

hr_status hr_job_task(hr_job *job, size_t index, hr_buf *task, int64_t *bytes, hr_error *err)
{
    if (index >= job->planned.n_tasks)
        return hr_fail(err, HR_USAGE, "the job has no task %zu; call hr_job_plan first", index);
    hr_order order = hr_lead_order(&job->planned, index);
    if (bytes)
        *bytes = hr_plan_bytes(&order.splits);
    return hr_order_write(task, &order, job->planned.run, err);
}

hr_status hr_job_adopt(hr_job *job, hr_bytes task, hr_lead *lead, hr_order *order, hr_error *err)
{
    *lead = (hr_lead){0};
    *order = (hr_order){0};
    hr_goal goal;
    HR_TRY(hr_order_goal(&goal, task, err));
    HR_TRY(hr_job_lead(job, lead, goal, err));
    lead->run->shows_bar = false;
    if (!lead->run->source_ops)
        return hr_fail(err, HR_USAGE, "the job has no source");
    return hr_order_read(order, task, lead->run, err);
}

/* A task's batches only widen, so the last has the type that all can take. */
static hr_status stream_rows(struct ArrowArrayStream *out, hr_batches *rows, hr_error *err)
{
    hr_type *type =
        rows->count ? hr_type_hold(rows->items[rows->count - 1]->type) : hr_type_new("", "+s");
    hr_status rc = type ? HR_OK : hr_no_memory(err);
    for (size_t i = 0; rc == HR_OK && i < rows->count; i++)
        rc = hr_conform_in_place(&rows->items[i], type, err);
    if (rc == HR_OK)
        rc = hr_stream_of_batches(out, type, rows, err);
    hr_type_free(type);
    return rc;
}

hr_status hr_job_run_task(hr_job *job, hr_bytes task, hr_buf *receipt,
                          struct ArrowArrayStream *rows, hr_error *err)
{
    hr_lead lead;
    hr_order order;
    hr_batches kept = {0};
    if (rows)
        rows->release = NULL;
    hr_status rc = hr_job_adopt(job, task, &lead, &order, err);
    bool keeps = rc == HR_OK && rows && lead.run->goal == HR_GOAL_COLLECT &&
                 order.purpose == HR_PURPOSE_ROWS;
    if (rc == HR_OK)
        rc = hr_work_do(lead.run, &order, receipt, keeps ? &kept : NULL, err);
    if (rc == HR_OK && keeps)
        rc = stream_rows(rows, &kept, err);
    hr_batches_clear(&kept);
    hr_order_clear(&order);
    hr_lead_clear(&lead);
    return rc;
}

hr_status hr_job_begin(hr_job *job, hr_buf *write, hr_error *err)
{
    hr_lead *lead = &job->planned;
    hr_lead_clear(lead);
    hr_status rc = hr_job_lead(job, lead, HR_GOAL_WRITE, err);
    if (rc == HR_OK && lead->run->source_ops)
        rc = hr_fail(err, HR_USAGE, "a job with a source is planned, not begun");
    if (rc == HR_OK)
        rc = hr_begin_outputs(lead->run, err);
    if (rc == HR_OK)
        rc = hr_order_write(write, &lead->shape, lead->run, err);
    if (rc != HR_OK)
        hr_lead_clear(lead);
    return rc;
}

hr_status hr_job_write(hr_job *job, hr_bytes write, int64_t index, hr_buf *receipt, hr_error *err)
{
    hr_lead lead;
    hr_order begun;
    hr_status rc = hr_job_adopt(job, write, &lead, &begun, err);
    lead.guest = true;
    if (rc == HR_OK)
        rc = hr_lead_plan(&lead, true, err);
    if (rc == HR_OK) {
        lead.run->source_traits &= ~(unsigned)HR_SOURCE_REPEATABLE;
        lead.shape.alone = true;
        hr_order order = hr_lead_order(&lead, 0);
        order.index = index;
        rc = hr_work_do(lead.run, &order, receipt, NULL, err);
    }
    hr_order_clear(&begun);
    hr_lead_clear(&lead);
    return rc;
}

hr_status hr_job_commit(hr_job *job, const hr_bytes *receipts, size_t n_receipts, hr_error *err)
{
    hr_lead *lead = &job->planned;
    if (lead->run && !lead->run->source_ops)
        HR_TRY(hr_lead_expect(lead, n_receipts, err));
    if (!lead->run || n_receipts != lead->n_tasks)
        return hr_fail(err, HR_USAGE, "a commit takes one receipt for each task of hr_job_plan");
    lead->run->caller = pthread_self();
    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < n_receipts; i++)
        rc = hr_lead_accept(lead, i, receipts[i], err);
    if (rc == HR_OK)
        rc = hr_job_conclude(job, lead, err);
    hr_lead_clear(lead);
    return rc;
}
