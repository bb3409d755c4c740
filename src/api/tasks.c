/* A job in pieces, for whoever spreads it over processes. */
#include "api/job.h"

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

hr_status hr_job_run_task(hr_job *job, hr_bytes task, hr_buf *receipt,
                          struct ArrowArrayStream *rows, hr_error *err)
{
    hr_lead lead;
    hr_order order;
    (void)rows;
    hr_status rc = hr_job_adopt(job, task, &lead, &order, err);
    if (rc == HR_OK)
        rc = hr_work_do(lead.run, &order, receipt, NULL, err);
    hr_order_clear(&order);
    hr_lead_clear(&lead);
    return rc;
}

hr_status hr_job_commit(hr_job *job, const hr_bytes *receipts, size_t n_receipts, hr_error *err)
{
    hr_lead *lead = &job->planned;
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
