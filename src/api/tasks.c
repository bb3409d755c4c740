/* A job in pieces, for whoever spreads it over processes. */
#include "api/job.h"

static hr_status check_spreadable(const hr_run *run, hr_error *err)
{
    if (run->spec.staged || run->mirror)
        return hr_fail(err, HR_USAGE,
                       "the job gathers all its rows in one process, so it cannot be handed out in "
                       "pieces; materialize or write it first");
    for (size_t i = 0; i < run->n_feeders; i++)
        HR_TRY(check_spreadable(run->feeders[i].run, err));
    return HR_OK;
}

hr_status hr_job_plan(hr_job *job, size_t *n_tasks, hr_error *err)
{
    hr_lead_clear(&job->planned);
    *n_tasks = 0;
    HR_TRY(hr_job_expand(job, NULL, err));
    bool writes = json_array_size(json_object_get(job->json, "sinks")) > 0;
    hr_status rc = hr_job_lead(job, &job->planned, writes ? HR_GOAL_WRITE : HR_GOAL_PIECES, err);
    if (rc == HR_OK)
        rc = check_spreadable(job->planned.run, err);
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

hr_status hr_job_adopt(hr_job *job, hr_bytes task, hr_lead *lead, hr_run **stage, hr_order *order,
                       hr_error *err)
{
    *lead = (hr_lead){0};
    *order = (hr_order){0};
    hr_goal goal;
    HR_TRY(hr_order_goal(&goal, task, err));
    HR_TRY(hr_job_lead(job, lead, goal, err));
    lead->run->shows_bar = false;
    if (!lead->run->source_ops)
        return hr_fail(err, HR_USAGE, "the job has no source");
    HR_TRY(hr_order_stage(stage, lead->run, task, err));
    return hr_order_read(order, task, *stage, err);
}

/* A task's batches only widen, so the last has the type that all can take. */
static hr_status stream_rows(struct ArrowArrayStream *out, const hr_pile *rows, hr_error *err)
{
    hr_type *type =
        rows->count ? hr_type_hold(rows->parcels[rows->count - 1].type) : hr_type_new("", "+s");
    hr_batches batches = {0};
    hr_status rc = type ? HR_OK : hr_no_memory(err);
    for (size_t i = 0; rc == HR_OK && i < rows->count; i++) {
        hr_batch *batch;
        if ((rc = hr_pile_load(&batch, rows, i, type, err)) == HR_OK)
            rc = hr_batches_add(&batches, batch, err);
    }
    if (rc == HR_OK)
        rc = hr_stream_of_batches(out, type, &batches, err);
    hr_batches_clear(&batches);
    hr_type_free(type);
    return rc;
}

hr_status hr_job_do(hr_run *run, const hr_order *order, hr_buf *receipt,
                    struct ArrowArrayStream *rows, hr_error *err)
{
    hr_pile kept = {0};
    hr_status rc = hr_work_do(run, order, receipt, rows ? &kept : NULL, err);
    if (rc == HR_OK && rows)
        rc = stream_rows(rows, &kept, err);
    hr_pile_clear(&kept);
    return rc;
}

hr_status hr_job_run_task(hr_job *job, hr_bytes task, hr_buf *receipt,
                          struct ArrowArrayStream *rows, hr_error *err)
{
    hr_lead lead;
    hr_run *run = NULL;
    hr_order order;
    if (rows)
        rows->release = NULL;
    hr_status rc = hr_job_adopt(job, task, &lead, &run, &order, err);
    if (rc == HR_OK) {
        rc = hr_job_do(run, &order, receipt, hr_work_gives_rows(run, &order) ? rows : NULL, err);
    }
    hr_order_clear(&order);
    hr_lead_clear(&lead);
    return rc;
}

hr_status hr_job_add_parcel(hr_job *job, hr_bytes parcel, hr_error *err)
{
    hr_buf *added = HR_PUSH(job->control.parcels.items, job->control.parcels.count);
    if (!added)
        return hr_no_memory(err);
    hr_buf_append(added, parcel.data, parcel.size);
    return hr_buf_status(added, err);
}

hr_bytes hr_job_parcel(const hr_job *job, size_t index)
{
    const hr_parcels *left = &job->control.parcels;
    return index < left->count ? hr_buf_bytes(&left->items[index]) : (hr_bytes){0};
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
    hr_status rc = hr_job_adopt(job, write, &lead, &(hr_run *){0}, &begun, err);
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
