/* The end of a job: its outputs are committed, and then its steps and its watermarks. */
#include "engine/feeder.h"

#include "base/number.h"
#include "engine/mirror.h"
#include "engine/rejects.h"

/* What the writers of one output returned, in row order. */
typedef struct receipts {
    size_t output;
    hr_bytes *items;
    size_t count;
} receipts;

static hr_status add_receipts(const hr_lead *stage, receipts *all, hr_error *err)
{
    for (size_t i = 0; i < stage->n_tasks; i++) {
        hr_bytes *receipt = HR_PUSH(all->items, all->count);
        if (!receipt)
            return hr_no_memory(err);
        *receipt = hr_buf_bytes(&stage->results[i].receipt.outputs[all->output]);
    }
    return HR_OK;
}

static hr_status add_rejects(const hr_lead *stage, void *user, hr_error *err)
{
    receipts *all = user;
    all->output = stage->run->n_sinks;
    return stage->run->has_rejects ? add_receipts(stage, all, err) : HR_OK;
}

static hr_status commit_output(hr_lead *lead, size_t index, hr_error *err)
{
    hr_output *output = &lead->run->outputs[index];
    if (output->committed)
        return HR_OK;
    bool sink = index < lead->run->n_sinks;
    receipts all = {.output = index};
    hr_type *type = sink ? hr_type_hold(lead->type) : hr_type_of_documents(HR_MARKER_JSON);
    hr_status rc = !type  ? hr_no_memory(err)
                   : sink ? add_receipts(lead, &all, err)
                          : hr_each_stage(lead, add_rejects, &all, err);
    hr_write write = hr_output_write(lead->run, output);
    if (rc == HR_OK && output->ops->commit)
        rc = output->ops->commit(output->self, &write, all.items ? all.items : &(hr_bytes){0},
                                 all.count, type, err);
    free(all.items);
    hr_type_free(type);
    HR_TRY(rc);
    output->committed = true;
    char number[HR_NUMBER_SIZE];
    return hr_lead_record(lead, "committed",
                          (hr_bytes){(uint8_t *)number, hr_print_uint64(number, index)}, err);
}

static hr_status add_cut_short(const hr_lead *stage, void *user, hr_error *err)
{
    (void)err;
    *(bool *)user |= stage->total.cut_short;
    return HR_OK;
}

static hr_status save_state(const hr_lead *stage, void *user, hr_error *err)
{
    (void)user;
    const hr_run *run = stage->run;
    for (size_t i = 0; i < run->spec.n_steps; i++)
        if (hr_step_ops(run, i)->commit)
            HR_TRY(hr_step_ops(run, i)->commit(run->transforms[i], err));
    return hr_watermark_save(stage->run, &stage->total.increment.peak, err);
}

hr_status hr_lead_save_state(const hr_lead *lead, hr_error *err)
{
    bool cut_short = false;
    HR_TRY(hr_each_stage(lead, add_cut_short, &cut_short, err));
    return cut_short ? HR_OK : hr_each_stage(lead, save_state, NULL, err);
}

static hr_status add_rejected(const hr_lead *stage, void *user, hr_error *err)
{
    return hr_check_reject_count(stage->run, *(int64_t *)user += stage->total.rows_rejected, err);
}

/* Its files are committed already. */
static hr_status close_mirror(hr_lead *lead, hr_error *err)
{
    hr_output *output = lead->run->outputs;
    hr_write write = hr_output_write(lead->run, output);
    if (output->ops->commit)
        HR_TRY(output->ops->commit(output->self, &write, &(hr_bytes){0}, 0, NULL, err));
    output->committed = true;
    HR_TRY(hr_mirror_check(lead->run, err));
    return hr_lead_save_state(lead, err);
}

hr_status hr_lead_commit(hr_lead *lead, hr_error *err)
{
    hr_run *run = lead->run;
    if (run->mirror)
        return close_mirror(lead, err);
    HR_TRY(hr_lead_check(lead, err));
    HR_TRY(hr_each_stage(lead, add_rejected, &(int64_t){0}, err));
    HR_TRY(hr_lead_record(lead, "commit", (hr_bytes){0}, err));
    /* The rejects come first: rows must not be missing from a target with no record of it. */
    if (run->has_rejects)
        HR_TRY(commit_output(lead, run->n_sinks, err));
    for (size_t i = 0; i < run->n_sinks; i++)
        HR_TRY(commit_output(lead, i, err));
    return run->goal == HR_GOAL_WRITE ? hr_lead_save_state(lead, err) : HR_OK;
}
