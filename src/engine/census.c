/* The first pass of each step that needs one: it numbers the rows that reach the step, and has the
 * step's sketches of them judged. */
#include "engine/judge.h"
#include "engine/mirror.h"
#include "exchange/exchange.h"

#define JUDGES_PER_SLOT 2

static hr_status number_rows(hr_verdict *verdict, const hr_lead *lead, hr_error *err)
{
    verdict->n_splits = lead->run->plan.n_splits;
    if (!(verdict->starts = calloc(verdict->n_splits + 1, sizeof *verdict->starts)))
        return hr_no_memory(err);
    for (size_t i = 0; i < verdict->n_splits; i++) {
        bool counts = i < lead->n_tasks && !hr_mirror_has_failed(lead->run, i);
        verdict->starts[i + 1] =
            verdict->starts[i] + (counts ? lead->results[i].receipt.tally.rows_sketched : 0);
    }
    return HR_OK;
}

static hr_status mark_batch(hr_verdict *verdict, const hr_batch *batch, hr_error *err)
{
    const struct ArrowArray *column = batch->array.children[0];
    const int64_t *places = (const int64_t *)column->buffers[1] + column->offset;
    for (int64_t i = 0; i < column->length; i++) {
        size_t split = (size_t)(places[i] >> HR_ROW_BITS);
        int64_t row = places[i] & (((int64_t)1 << HR_ROW_BITS) - 1);
        if (split >= verdict->n_splits ||
            (row += verdict->starts[split]) >= verdict->starts[split + 1])
            return hr_fail(err, HR_CALLBACK, "a step's judge marked a row that it was not shown");
        verdict->marks.data[row / 8] |= (uint8_t)(1 << row % 8);
    }
    return HR_OK;
}

static hr_status mark_rows(hr_verdict *verdict, const hr_pile *marked, hr_error *err)
{
    if (marked->count && !verdict->marks.size) {
        size_t size = (size_t)(verdict->starts[verdict->n_splits] + 7) / 8;
        if (!hr_buf_reserve(&verdict->marks, size + 1))
            return hr_no_memory(err);
        memset(verdict->marks.data, 0, verdict->marks.size = size);
    }
    for (size_t i = 0; i < marked->count; i++) {
        hr_batch *batch;
        HR_TRY(hr_pile_load(&batch, marked, i, NULL, err));
        hr_status rc = mark_batch(verdict, batch, err);
        hr_batch_free(batch);
        HR_TRY(rc);
    }
    return HR_OK;
}

static hr_status judge_here(hr_lead *lead, hr_verdict *verdict, hr_error *err)
{
    hr_pile sketches = {.spill = lead->spill}, marked = {.spill = lead->spill};
    hr_status rc = hr_recall(lead->run, &lead->shape, INT64_MIN, INT64_MAX, &sketches, err);
    for (size_t i = 0; rc == HR_OK && i < lead->n_tasks; i++)
        if (!hr_mirror_has_failed(lead->run, i))
            rc = hr_pile_join(&sketches, &lead->results[i].rows, err);
    if (rc == HR_OK)
        rc = hr_judge(lead->run, &lead->shape, &sketches, &marked, &lead->counters, err);
    if (rc == HR_OK)
        rc = mark_rows(verdict, &marked, err);
    hr_pile_clear(&sketches);
    hr_pile_clear(&marked);
    return rc;
}

static hr_status judge_elsewhere(hr_lead *lead, hr_verdict *verdict, hr_error *err)
{
    hr_order *shape = &lead->shape;
    int failed = !(shape->left_out = json_array());
    for (size_t i = 0; i < lead->n_tasks; i++)
        if (hr_mirror_has_failed(lead->run, i))
            failed |= json_array_append_new(shape->left_out, json_integer((json_int_t)i));
    shape->purpose = HR_PURPOSE_JUDGE;
    hr_status rc = failed ? hr_no_memory(err) : hr_lead_expect(lead, shape->parcels, err);
    if (rc == HR_OK)
        rc = hr_lead_dispatch(lead, err);
    for (size_t i = 0; rc == HR_OK && i < lead->n_tasks; i++) {
        hr_count_all(&lead->counters, lead->results[i].receipt.counters);
        rc = mark_rows(verdict, &lead->results[i].rows, err);
    }
    json_decref(shape->left_out);
    shape->left_out = NULL;
    return rc;
}

/* A checkpoint outlives its run, so there the job names the work, and the run does elsewhere. */
static hr_status prepare_step(hr_lead *lead, size_t step, hr_error *err)
{
    const hr_run *run = lead->run, *last = run;
    const hr_transform_ops *ops = hr_step_ops(run, step);
    if (!ops->prepare)
        return HR_OK;
    while (last->parent)
        last = last->parent;
    hr_lineage lineage = {.commits = last->goal == HR_GOAL_WRITE || last->goal == HR_GOAL_COLLECT,
                          .work = last->id,
                          .continues = true};
    hr_identity identity;
    if (last->mirror) {
        HR_TRY(hr_identify_job(&identity, last, err));
        lineage.work = identity.job;
        lineage.continues = last->mirror->resumes;
        lineage.mirror = identity.target;
    }
    hr_buf note = {0};
    hr_status rc = ops->prepare(run->transforms[step], &lineage, &note, err);
    if (rc == HR_OK && (!(lead->shape.note = json_string(hr_buf_string(&note))) || note.failed))
        rc = hr_no_memory(err);
    hr_buf_free(&note);
    return rc;
}

static hr_status take_census(hr_lead *lead, size_t step, hr_verdict *verdict, hr_error *err)
{
    const hr_run *run = lead->run;
    bool judges = hr_step_traits(run, step) & HR_TRANSFORM_MARKS;
    lead->shape.step = step;
    HR_TRY(prepare_step(lead, step, err));
    HR_TRY(hr_lead_start_round(lead, HR_PURPOSE_SKETCH, run->spec.limit, true, err));
    if (judges && hr_lead_sends_away(lead) && run->control->runner->submit_with_parcels)
        lead->shape.parcels = (size_t)run->scan.parallelism * JUDGES_PER_SLOT;
    HR_TRY(hr_lead_dispatch(lead, err));
    HR_TRY(number_rows(verdict, lead, err));
    if (!judges)
        return HR_OK;
    return lead->shape.parcels ? judge_elsewhere(lead, verdict, err)
                               : judge_here(lead, verdict, err);
}

static hr_status add_verdict(hr_lead *lead, size_t step, hr_error *err)
{
    hr_spill *own = lead->spill;
    hr_verdicts found = {0}, *all = &lead->shape.verdicts;
    hr_status rc =
        (lead->spill = hr_exchange_spill(&lead->run->context)) && HR_PUSH(found.items, found.count)
            ? HR_OK
            : hr_no_memory(err);
    if (rc == HR_OK) {
        found.items->step = step;
        rc = take_census(lead, step, found.items, err);
    }
    if (rc == HR_OK && HR_PUSH(all->items, all->count))
        all->items[all->count - 1] = found.items[--found.count];
    else if (rc == HR_OK)
        rc = hr_no_memory(err);
    hr_verdicts_clear(&found);
    hr_lead_forget(lead);
    hr_spill_free(lead->spill);
    lead->spill = own;
    lead->shape.parcels = 0;
    json_decref(lead->shape.note);
    lead->shape.note = NULL;
    return rc;
}

hr_status hr_lead_take_census(hr_lead *lead, hr_error *err)
{
    for (size_t step = 0; step < lead->run->spec.n_steps; step++)
        if (hr_step_traits(lead->run, step) & HR_TWO_PASSES)
            HR_TRY(add_verdict(lead, step, err));
    return HR_OK;
}
