#include "engine/lead.h"

#include "column/cells.h"
#include "column/lattice.h"
#include "engine/metrics.h"
#include "engine/mirror.h"
#include "engine/pipe.h"
#include "engine/relay.h"

/* How long a cancelled job may take to tidy up. */
#define CLEANUP_SECONDS 0.5

void hr_lead_forget(hr_lead *lead)
{
    for (size_t i = 0; i < lead->n_tasks; i++) {
        hr_receipt_clear(&lead->results[i].receipt);
        hr_pile_clear(&lead->results[i].rows);
    }
    free(lead->results);
    lead->results = NULL;
    lead->n_tasks = 0;
}

hr_status hr_lead_expect(hr_lead *lead, size_t n_tasks, hr_error *err)
{
    hr_lead_forget(lead);
    if (!(lead->results = calloc(n_tasks + 1, sizeof *lead->results)))
        return hr_no_memory(err);
    lead->n_tasks = n_tasks;
    for (size_t i = 0; i < n_tasks; i++)
        lead->results[i].rows.spill = lead->spill;
    return HR_OK;
}

static bool ids_may_repeat(const hr_lead *lead)
{
    const hr_run *run = lead->run;
    if (run->context.key)
        return true;
    bool has_ids = run->documents || hr_run_is_opaque(run) || !lead->type ||
                   hr_type_is_documents(lead->type) || hr_type_find(lead->type, "_id", 0) >= 0;
    return has_ids && (run->spec.n_steps || !(run->source_traits & HR_SOURCE_UNIQUE_IDS));
}

hr_status hr_lead_start_round(hr_lead *lead, hr_purpose purpose, int64_t limit, bool apart,
                              hr_error *err)
{
    const hr_run *run = lead->run;
    bool streams = run->goal == HR_GOAL_BATCHES || run->goal == HR_GOAL_STREAM;
    bool gathers = hr_some_sink_is(run, HR_SINK_ORDERED) ||
                   (hr_some_sink_is(run, HR_SINK_BY_ID) && ids_may_repeat(lead)) ||
                   (!apart && (streams || hr_some_sink_is(run, HR_SINK_ONE_WRITER)));
    lead->shape.purpose = purpose;
    lead->shape.limit = limit;
    lead->shape.alone =
        (purpose == HR_PURPOSE_ROWS && gathers) || hr_is_sequential(run, &lead->shape);
    lead->shape.n_tasks = (int64_t)run->plan.n_splits;
    hr_progress_restart(lead->run);
    if (run->mirror)
        HR_TRY(hr_relays_start(lead->run, run->plan.n_splits, err));
    return hr_lead_expect(lead, lead->shape.alone ? 1 : run->plan.n_splits, err);
}

hr_order hr_lead_order(const hr_lead *lead, size_t task)
{
    const hr_plan *plan = &lead->run->plan;
    hr_order order = lead->shape;
    order.index = (int64_t)task;
    order.splits = order.alone || order.purpose == HR_PURPOSE_JUDGE
                       ? *plan
                       : (hr_plan){.splits = plan->splits + task, .n_splits = 1};
    if (order.purpose == HR_PURPOSE_JUDGE)
        order.splits = (hr_plan){0};
    if (order.purpose != HR_PURPOSE_JUDGE && hr_mirror_types_by_file(lead)) {
        const hr_tally *own = hr_mirror_surveyed(lead->run, task);
        order.seed = own->scanned.type;
        order.tested = own->tested.has_rows ? own->tested.type : NULL;
        order.pinned &= order.seed != NULL;
    }
    order.first_split = plan->n_splits > 1 ? (int64_t)task : -1;
    return order;
}

hr_status hr_lead_accept(hr_lead *lead, size_t task, hr_bytes receipt, hr_error *err)
{
    hr_result *result = &lead->results[task];
    hr_receipt_clear(&result->receipt);
    HR_TRY(hr_receipt_read(&result->receipt, receipt, err));
    size_t n_outputs = lead->shape.purpose == HR_PURPOSE_ROWS ? lead->run->n_outputs : 0;
    if (result->receipt.n_outputs != n_outputs && !(result->receipt.failure && lead->run->mirror))
        return hr_fail(err, HR_USAGE, "the receipt belongs to another job");
    result->done = true;
    hr_metrics_accept(lead, &result->receipt);
    HR_TRY(hr_mirror_settle(lead, task, err));
    return lead->shape.purpose == HR_PURPOSE_ROWS ? hr_lead_record(lead, "receipt", receipt, err)
                                                  : HR_OK;
}

static hr_status add_up(hr_lead *lead, hr_error *err)
{
    hr_tally_clear(&lead->total);
    const hr_type *given = lead->run->goal == HR_GOAL_COUNT ? NULL : lead->run->spec.schema;
    lead->total.scanned.type = hr_type_hold(given ? given : lead->shape.seed);
    for (size_t i = 0; i < lead->n_tasks; i++)
        HR_TRY(hr_tally_add(&lead->total, &lead->results[i].receipt.tally, err));
    return HR_OK;
}

static void set_seed(hr_lead *lead, const hr_type *seed)
{
    hr_type *held = hr_type_hold(seed);
    hr_type_free(lead->shape.seed);
    lead->shape.seed = held;
    hr_type_free(lead->shape.tested);
    lead->shape.tested = lead->total.tested.has_rows ? hr_type_hold(lead->total.tested.type) : NULL;
}

static bool must_redo(const hr_tracker *task, const hr_tracker *total)
{
    return task->stale || (task->has_rows && hr_type_loses(task->type, total->type));
}

hr_status hr_lead_execute(hr_lead *lead, hr_error *err)
{
    for (;;) {
        HR_TRY(hr_lead_dispatch(lead, err));
        HR_TRY(add_up(lead, err));
        /* Each file has a schema of its own, and is already committed. */
        if (lead->run->mirror && !lead->run->parent && lead->shape.purpose == HR_PURPOSE_ROWS)
            return HR_OK;
        bool by_file = hr_mirror_types_by_file(lead);
        if (by_file)
            HR_TRY(hr_mirror_add_up(lead, err));
        bool counts = lead->run->goal == HR_GOAL_COUNT, again = false, lossy = false;
        for (hr_result *result = lead->results; result < lead->results + lead->n_tasks; result++) {
            const hr_tally *tally = &result->receipt.tally;
            const hr_tally *total =
                by_file ? hr_mirror_surveyed(lead->run, (size_t)(result - lead->results))
                        : &lead->total;
            result->done = !must_redo(&tally->tested, &total->tested) &&
                           (counts || !must_redo(&tally->scanned, &total->scanned));
            again |= !result->done;
            lossy |= !counts && must_redo(&tally->output, &lead->total.output);
        }
        if (!again && lossy && !hr_run_is_opaque(lead->run))
            return hr_fail(err, HR_DATA,
                           "a step gave columns whose types cannot be merged without loss; make it "
                           "give one schema");
        if (!again)
            return HR_OK;
        if (lead->shape.purpose == HR_PURPOSE_TYPES_ONLY)
            HR_TRY(hr_lead_start_round(lead, HR_PURPOSE_SURVEY, lead->shape.limit, false, err));
        else
            set_seed(lead, lead->total.scanned.type);
    }
}

/* A column that no row has is most likely a typing error. A few rows prove nothing. */
hr_status hr_check_columns(const hr_run *run, const hr_tally *total, hr_error *err)
{
    HR_TRY(hr_cells_check(total->scanned.type, err));
    HR_TRY(hr_cells_check(total->tested.type, err));
    bool typed = run->source_traits & HR_SOURCE_TYPED;
    bool proven = total->cut_short ? typed && run->plan.n_splits == 1 : typed || total->rows_read;
    /* The documents that a filter left out may have had it. */
    proven &= typed || run->source_traits & HR_SOURCE_CELLS || !run->scan.filter;
    const hr_filter *filter = run->spec.where.filter;
    if (proven && filter && total->tested.type)
        HR_TRY(hr_filter_check(filter, total->tested.type, err));
    for (size_t i = 0; proven && total->scanned.type && i < total->scanned.type->n_children; i++)
        if (total->scanned.type->children[i]->facts & HR_FACT_ABSENT)
            return hr_fail(err, HR_USAGE,
                           "the source has no column \"%s\"; check its spelling, or give a schema "
                           "to read it as nulls",
                           total->scanned.type->children[i]->name);
    return HR_OK;
}

static bool needs_schema_first(const hr_run *run)
{
    bool needed = run->goal == HR_GOAL_STREAM || run->goal == HR_GOAL_SCHEMA ||
                  hr_option_integer(hr_run_options(run), "sample_rows") > 0;
    /* Batches that are handed out cannot be read again, and a cell means what its column does. */
    needed |= run->goal == HR_GOAL_BATCHES && run->source_traits & HR_SOURCE_CELLS;
    if (run->mirror)
        return run->parent || !(run->source_traits & HR_SOURCE_TYPED);
    for (size_t i = 0; i < run->spec.n_steps; i++)
        needed |= !(hr_step_traits(run, i) & HR_TRANSFORM_ANY_TYPES);
    bool whole_documents = run->documents && run->source_traits & HR_SOURCE_DOCUMENTS;
    return needed || (!hr_sinks_are(run, HR_SINK_WIDENS) && !whole_documents);
}

static hr_status survey(hr_lead *lead, hr_error *err)
{
    const hr_run *run = lead->run;
    int64_t limit = run->spec.limit, sample = hr_option_integer(hr_run_options(run), "sample_rows");
    if (run->documents && run->source_traits & HR_SOURCE_DOCUMENTS)
        sample = 1;
    limit = sample > 0 && (limit < 0 || sample < limit) ? sample : limit;
    bool declared = run->source_traits & HR_SOURCE_TYPED && limit < 0;
    HR_TRY(hr_lead_start_round(lead, declared ? HR_PURPOSE_TYPES_ONLY : HR_PURPOSE_SURVEY, limit,
                               false, err));
    HR_TRY(hr_lead_execute(lead, err));
    if (!hr_mirror_types_by_file(lead))
        HR_TRY(hr_check_columns(lead->run, &lead->total, err));
    lead->rows_surveyed = lead->total.rows_read;
    set_seed(lead, lead->total.scanned.type);
    if (!lead->shape.seed && !run->documents &&
        !(lead->shape.seed = hr_type_of_columns(run->spec.columns, run->spec.n_columns)))
        return hr_no_memory(err);
    lead->shape.pinned = lead->shape.seed != NULL;
    return HR_OK;
}

hr_status hr_lead_settle(hr_lead *lead, const hr_type *scanned, const hr_type *output,
                         hr_error *err)
{
    hr_run *run = lead->run;
    hr_type *none = scanned ? NULL : hr_type_of_columns(run->spec.columns, run->spec.n_columns);
    hr_batch *empty = NULL;
    hr_status rc = scanned || none ? HR_OK : hr_no_memory(err);
    if (rc == HR_OK && !output)
        rc = hr_steps_try(run, scanned ? scanned : none, &empty, err);
    if (rc == HR_OK) {
        hr_type_free(lead->type);
        lead->type = hr_schema_settle(output ? output : empty->type);
        rc = lead->type ? HR_OK : hr_no_memory(err);
    }
    hr_batch_free(empty);
    hr_type_free(none);
    return rc;
}

static bool all_decline(const hr_run *run)
{
    for (size_t i = 0; i < run->n_sinks; i++) {
        const hr_output *output = &run->outputs[i];
        hr_write write = hr_output_write(run, output);
        if (!output->ops->declines || !output->ops->declines(output->self, &write))
            return false;
    }
    return run->n_sinks > 0;
}

static hr_status seed_with_declared(hr_lead *lead, hr_error *err)
{
    const hr_run *run = lead->run;
    if (!run->plan.declared || run->spec.schema || run->documents || run->counts)
        return HR_OK;
    hr_type *declared = hr_type_declared(
        run->plan.declared, run->source_traits & HR_SOURCE_LONE_ITEMS ? HR_FACT_LONE : 0);
    hr_batch *all = NULL, *chosen = NULL;
    hr_status rc = declared ? hr_batch_of_nulls(&all, declared, 0, err) : hr_no_memory(err);
    if (rc == HR_OK && run->spec.columns)
        rc = hr_batch_select(&chosen, all, run->spec.columns, run->spec.n_columns, err);
    if (rc == HR_OK)
        set_seed(lead, chosen ? chosen->type : declared);
    hr_batch_free(chosen);
    hr_batch_free(all);
    hr_type_free(declared);
    return rc;
}

static hr_status begin(hr_lead *lead, hr_error *err)
{
    hr_run *run = lead->run;
    HR_TRY(hr_watermark_load(run, err));
    /* Planning a stage does the earlier ones, which a target that is refused should not cost. */
    if (run->n_feeders && !lead->guest) {
        HR_TRY(hr_lead_record_input(lead, err));
        HR_TRY(hr_begin_outputs(run, err));
        HR_TRY(hr_lead_record_plan(lead, "begun", err));
    }
    if (!run->n_feeders || !all_decline(run))
        HR_TRY(
            run->source_ops->plan(run->source, &run->scan, &run->plan, &run->source_traits, err));
    if (run->mirror && !run->n_feeders)
        HR_TRY(hr_mirror_take_plan(run, err));
    HR_TRY(hr_heartbeat_start(run, err));
    HR_TRY(seed_with_declared(lead, err));
    if (!run->n_feeders)
        HR_TRY(hr_lead_record_input(lead, err));
    /* Nor should it cost a first pass. */
    if (!lead->guest)
        HR_TRY(hr_begin_outputs(run, err));
    if (all_decline(run)) {
        hr_plan_clear(&run->plan);
        run->source_traits = 0;
    }
    HR_TRY(hr_lead_record_plan(lead, "plan", err));
    lead->phase = HR_PHASE_BEGUN;
    return HR_OK;
}

hr_status hr_lead_plan(hr_lead *lead, bool pin, hr_error *err)
{
    hr_run *run = lead->run;
    if (!run->source_ops)
        return hr_fail(err, HR_USAGE, "the job has no source");
    HR_TRY(hr_metrics_start(run, err));
    if (lead->phase == HR_PHASE_NEW)
        HR_TRY(begin(lead, err));
    if (lead->phase == HR_PHASE_READY)
        return HR_OK;
    /* A row must get the same number and the same sketch in every pass. */
    pin |= hr_run_traits(run) & HR_TWO_PASSES && !run->mirror && run->goal == HR_GOAL_COUNT;
    bool first = pin || (run->goal != HR_GOAL_COUNT && needs_schema_first(run));
    if (first && !run->spec.schema)
        HR_TRY(survey(lead, err));
    if (first && !run->mirror)
        HR_TRY(hr_lead_settle(lead, run->spec.schema ? run->spec.schema : lead->shape.seed, NULL,
                              err));
    if (run->goal == HR_GOAL_SCHEMA)
        return HR_OK;
    HR_TRY(hr_lead_take_census(lead, err));
    /* One writer is one task, which a resume would have to do whole, and one machine's work. */
    bool apart = pin || (run->goal == HR_GOAL_WRITE &&
                         (run->control->runner || hr_option_flag(hr_run_options(run), "resume")));
    HR_TRY(hr_lead_start_round(lead, HR_PURPOSE_ROWS, run->spec.limit, apart, err));
    if (run->mirror && !run->parent)
        HR_TRY(hr_checkpoint_apply(lead, err));
    HR_TRY(hr_lead_record_plan(lead, "ready", err));
    lead->phase = HR_PHASE_READY;
    return HR_OK;
}

hr_status hr_lead_check(hr_lead *lead, hr_error *err)
{
    HR_TRY(hr_check_cancel(&lead->run->context, err));
    HR_TRY(add_up(lead, err));
    HR_TRY(hr_check_columns(lead->run, &lead->total, err));
    if (lead->rows_surveyed && !lead->total.rows_read && !lead->run->mirror)
        return hr_fail(err, HR_DATA,
                       "the source gave %lld rows while its schema was learnt, and none when it "
                       "was read again; give a schema, so that it is read once",
                       (long long)lead->rows_surveyed);
    return hr_lead_settle(lead, lead->total.scanned.type, lead->total.output.type, err);
}

void hr_lead_clear(hr_lead *lead)
{
    hr_run *run = lead->run;
    if (run) {
        hr_heartbeat_stop(run);
        run->cleanup_until = hr_seconds() + CLEANUP_SECONDS;
    }
    for (size_t i = 0; run && i < run->n_outputs; i++) {
        hr_output *output = &run->outputs[i];
        hr_write write = hr_output_write(run, output);
        if (output->begun && !output->committed && output->ops->abort)
            output->ops->abort(output->self, &write);
    }
    hr_lead_forget(lead);
    hr_tally_clear(&lead->total);
    json_decref(lead->counters);
    hr_order_clear(&lead->shape);
    hr_type_free(lead->type);
    hr_run_free(run);
    /* Last of all: from here on, a resume is a new run. */
    hr_journal_close(lead->journal, true);
    *lead = (hr_lead){0};
}
