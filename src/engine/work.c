#include "engine/work.h"

#include "codec/conform.h"
#include "codec/encode.h"
#include "column/lattice.h"
#include "engine/judge.h"
#include "engine/merge.h"

struct hr_work {
    hr_task task;
    hr_run *run;
    const hr_order *order;
    hr_receipt receipt;
    hr_rejects rejects;
    hr_merge *merge; /* feeds it, if set; else `pipe` does */
    hr_pipe pipe;
    hr_write *writes;
    void **writers;
    size_t n_writers;
    int64_t refused;   /* by sinks */
    const char *fault; /* after a failure of a writer: "write" */
};

static hr_status reject_row(hr_task *task, const hr_batch *batch, int64_t rows_before, int64_t row,
                            const char *reason, hr_error *err)
{
    hr_work *work = (hr_work *)task;
    char place[64];
    hr_name_row(place, sizeof place, rows_before + row, work->order->alone ? NULL : work->order, 0);
    hr_value value;
    hr_row_value(&value, batch, row);
    work->refused++;
    return hr_reject(&work->rejects, place, reason, false, &value, err);
}

static hr_status open_writers(hr_work *work, hr_error *err)
{
    hr_run *run = work->run;
    work->writes = calloc(run->n_outputs + 1, sizeof *work->writes);
    work->writers = (void **)calloc(run->n_outputs + 1, sizeof *work->writers);
    if (!work->writes || !work->writers)
        return hr_no_memory(err);
    for (size_t i = 0; i < run->n_outputs; work->n_writers = ++i) {
        const hr_output *output = &run->outputs[i];
        work->writes[i] = hr_output_write(run, output);
        work->writers[i] = output->self;
        if (output->ops->open)
            HR_TRY(output->ops->open(output->self, &work->writes[i], &work->task, &work->writers[i],
                                     err));
    }
    work->rejects.writer = work->writers[run->n_sinks];
    work->rejects.writes = run->has_rejects;
    return HR_OK;
}

hr_status hr_work_open(hr_work **out, hr_run *run, const hr_order *order, hr_error *err)
{
    hr_work *work = *out = malloc(sizeof *work);
    if (!work)
        return hr_no_memory(err);
    json_t *counters = json_object();
    *work = (hr_work){.task = {.index = order->index, .counters = counters, .reject = reject_row},
                      .run = run,
                      .order = order,
                      .receipt = {.index = order->index, .counters = counters},
                      .rejects = {.run = run, .lock = PTHREAD_MUTEX_INITIALIZER}};
    if (!counters)
        return hr_no_memory(err);
    hr_nonce(work->task.attempt);
    work->fault = "write";
    if (order->purpose == HR_PURPOSE_ROWS)
        HR_TRY(open_writers(work, err));
    work->fault = NULL;
    if (order->alone && run->context.threads > 1 && !hr_is_sequential(run, order))
        return hr_merge_open(&work->merge, run, order, &work->rejects, &work->receipt.tally, err);
    HR_TRY(hr_pipe_open(&work->pipe, run, order, 0, order->splits.n_splits, &work->rejects, err));
    work->pipe.shows_ends = work->n_writers > 0;
    return HR_OK;
}

static bool is_stale(const hr_work *work)
{
    const hr_tally *tally = &work->receipt.tally;
    return tally->output.stale || tally->scanned.stale || work->pipe.tally.scanned.stale;
}

/* Brings a batch to the type of all rows so far, as users see it. Gives NULL for one to drop. */
static hr_status settle(hr_work *work, const hr_batch *batch, hr_batch **out, hr_error *err)
{
    hr_tally *tally = &work->receipt.tally;
    work->task.rows_before = tally->rows_out;
    tally->rows_out += hr_batch_rows(batch);
    /* What a function gives is not read again, so whether its integers fit a double is noted now.
     */
    hr_type *own =
        hr_run_is_opaque(work->run) ? hr_batch_measure(batch) : hr_type_hold(batch->type);
    hr_status rc =
        own ? hr_track(&tally->output, own, hr_batch_rows(batch) > 0, err) : hr_no_memory(err);
    hr_type_free(own);
    HR_TRY(rc);
    /* For the same reason its rows widen as they are: as JSON, a 1 among doubles is 1.0. */
    bool mirrored = work->run->mirror && !work->run->parent;
    tally->output.stale &= !hr_run_is_opaque(work->run) && !mirrored;
    /* A stale task will be done again, and only goes on to learn the rest of the types. Batches
     * that are handed out cannot be, so one that would lose by widening keeps its own type. */
    bool hands_out = work->run->goal == HR_GOAL_BATCHES;
    if (!hr_batch_rows(batch) || (is_stale(work) && !hands_out))
        return HR_OK;
    bool keeps_own = mirrored || (hands_out && hr_type_loses(batch->type, tally->output.type));
    hr_type *type = hr_schema_settle(keeps_own ? batch->type : tally->output.type);
    rc = type ? hr_conform(out, batch, type, err) : hr_no_memory(err);
    hr_type_free(type);
    return rc;
}

static hr_status end_table(hr_work *work, hr_error *err)
{
    work->fault = "write";
    for (size_t i = 0; i < work->run->n_sinks; i++)
        if (work->run->outputs[i].ops->end_table)
            HR_TRY(work->run->outputs[i].ops->end_table(work->writers[i], err));
    work->fault = NULL;
    return HR_OK;
}

hr_status hr_work_next(hr_work *work, hr_batch **out, hr_error *err)
{
    for (*out = NULL; !*out;) {
        hr_batch *batch;
        HR_TRY(work->merge ? hr_merge_next(work->merge, &batch, err)
                           : hr_pipe_next(&work->pipe, &batch, err));
        if (!batch)
            break;
        hr_status rc = HR_OK;
        if (batch == &hr_table_end)
            rc = end_table(work, err);
        else if (work->order->purpose == HR_PURPOSE_ROWS)
            rc = settle(work, batch, out, err);
        else if (work->order->purpose == HR_PURPOSE_SKETCH && hr_batch_rows(batch))
            *out = hr_batch_hold(batch);
        hr_batch_free(batch);
        HR_TRY(rc);
    }
    return HR_OK;
}

hr_status hr_work_finish(hr_work *work, hr_buf *out, hr_error *err)
{
    hr_receipt *receipt = &work->receipt;
    work->fault = "write";
    HR_TRY(hr_tally_add(&receipt->tally, &work->pipe.tally, err));
    hr_count_all(&receipt->counters, receipt->tally.counters);
    for (size_t i = 0; i < work->n_writers; i++) {
        /* The rejects file is the last, as a sink may refuse rows while it finishes. */
        if (i == work->run->n_sinks)
            HR_TRY(hr_rejects_flush(&work->rejects, err));
        hr_buf *written = HR_PUSH(receipt->outputs, receipt->n_outputs);
        if (!written)
            return hr_no_memory(err);
        if (work->run->outputs[i].ops->finish)
            HR_TRY(work->run->outputs[i].ops->finish(work->writers[i], written, err));
        HR_TRY(hr_buf_status(written, err));
    }
    receipt->tally.rows_rejected = work->rejects.count;
    receipt->tally.rows_out -= HR_MIN(work->refused, receipt->tally.rows_out);
    return hr_receipt_write(out, receipt, err);
}

void hr_work_close(hr_work *work)
{
    if (!work)
        return;
    hr_merge_close(work->merge);
    hr_pipe_close(&work->pipe);
    hr_tally_clear(&work->pipe.tally);
    for (size_t i = 0; i < work->n_writers; i++)
        if (work->run->outputs[i].ops->close)
            work->run->outputs[i].ops->close(work->writers[i]);
    hr_builder_free(work->rejects.lines);
    hr_receipt_clear(&work->receipt);
    free(work->writes);
    free((void *)work->writers);
    free(work);
}

static hr_status write_rows(hr_work *work, hr_pile *rows, hr_error *err)
{
    for (;;) {
        hr_batch *batch;
        HR_TRY(hr_work_next(work, &batch, err));
        if (!batch)
            return HR_OK;
        hr_status rc = HR_OK;
        for (size_t i = 0; rc == HR_OK && i < HR_MIN(work->run->n_sinks, work->n_writers); i++)
            rc = work->run->outputs[i].ops->write(work->writers[i], batch, err);
        work->fault = rc == HR_OK ? NULL : "write";
        if (rc == HR_OK && rows)
            rc = hr_pile_add(rows, batch, err);
        hr_batch_free(batch);
        HR_TRY(rc);
    }
}

/* A failure that is its file's alone is an answer like any other. */
static hr_status report_failure(const hr_work *work, hr_buf *out, hr_pile *rows, hr_error *err)
{
    hr_receipt receipt = {.index = work->order->index,
                          .counters = json_object(),
                          .failure = json_pack("{s:s, s:s}", "in",
                                               work->fault ? work->fault : work->pipe.fault,
                                               "cause", err->message)};
    out->size = 0;
    if (rows)
        hr_pile_clear(rows);
    hr_status rc = receipt.failure ? hr_receipt_write(out, &receipt, err) : hr_no_memory(err);
    hr_receipt_clear(&receipt);
    return rc;
}

static hr_status try_until_done(hr_run *run, const hr_order *order, hr_buf *receipt, hr_pile *rows,
                                hr_error *err)
{
    bool hidden = order->purpose != HR_PURPOSE_ROWS || hr_sinks_are(run, HR_SINK_STAGED);
    for (int failures = 0;;) {
        hr_work *work;
        if (rows)
            hr_pile_clear(rows);
        hr_status rc = hr_work_open(&work, run, order, err);
        if (rc == HR_OK)
            rc = write_rows(work, rows, err);
        if (rc == HR_OK)
            rc = hr_work_finish(work, receipt, err);
        bool again = rc == HR_INTERRUPTED && hidden;
        if (!again && run->mirror && hr_is_own_fault(rc))
            rc = report_failure(work, receipt, rows, err);
        /* Closing waits for a fetch in flight, which a halt ends. */
        if (rc != HR_OK && !again)
            run->halted = true;
        hr_work_close(work);
        if (!again)
            return rc;
        err->status = HR_UNAVAILABLE;
        HR_TRY(hr_retry(&run->context, &failures, err));
    }
}

hr_status hr_work_do(hr_run *run, const hr_order *order, hr_buf *receipt, hr_pile *rows,
                     hr_error *err)
{
    if (order->purpose >= HR_PURPOSE_SKETCH &&
        (order->step >= run->spec.n_steps || !(hr_step_traits(run, order->step) & HR_TWO_PASSES)))
        return hr_fail(err, HR_USAGE, "the task belongs to another job");
    if (order->purpose == HR_PURPOSE_JUDGE)
        return rows ? hr_judge_parcels(run, order, receipt, rows, err)
                    : hr_fail(err, HR_USAGE, "the task gives rows, and needs a place for them");
    if (!order->parcels)
        return try_until_done(run, order, receipt, rows, err);
    hr_pile sketches = {0};
    hr_status rc = try_until_done(run, order, receipt, &sketches, err);
    if (rc == HR_OK)
        rc = hr_leave_parcels(run, order, &sketches, err);
    hr_pile_clear(&sketches);
    return rc;
}

bool hr_work_gives_rows(const hr_run *run, const hr_order *order)
{
    return order->purpose == HR_PURPOSE_ROWS     ? run->goal == HR_GOAL_COLLECT
           : order->purpose == HR_PURPOSE_SKETCH ? !order->parcels
                                                 : order->purpose == HR_PURPOSE_JUDGE;
}
