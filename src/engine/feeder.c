#include "engine/feeder.h"

#include "engine/identity.h"

hr_status hr_feeder_add(hr_run *run, json_t *job, hr_goal goal, hr_error *err)
{
    hr_lead *feeder = job ? HR_PUSH(run->feeders, run->n_feeders) : NULL;
    hr_status rc = feeder ? hr_run_within(&feeder->run, run, job, goal, err) : hr_no_memory(err);
    json_decref(job);
    return rc;
}

hr_status hr_feeder_plan(hr_lead *feeder, hr_error *err)
{
    hr_run *run = feeder->run, *fed = run->parent;
    if (run->has_rejects) {
        const hr_output *shared = &fed->outputs[fed->n_sinks];
        memcpy(run->id, shared->id, sizeof run->id);
        hr_name_outputs(run);
        hr_buf_append(&run->outputs[0].state, shared->state.data, shared->state.size);
        HR_TRY(hr_buf_status(&run->outputs[0].state, err));
    }
    feeder->guest = true;
    fed->feeding = run;
    hr_status rc = hr_lead_plan(feeder, run->goal == HR_GOAL_PIECES, err);
    fed->feeding = NULL;
    return rc;
}

hr_status hr_feeder_drain(hr_lead *feeder, hr_pile *rows, hr_error *err)
{
    hr_run *run = feeder->run;
    feeder->spill = rows->spill;
    HR_TRY(hr_feeder_plan(feeder, err));
    if (run->goal == HR_GOAL_SCHEMA)
        return HR_OK;
    run->parent->feeding = run;
    hr_status rc = hr_lead_execute(feeder, err);
    run->parent->feeding = NULL;
    if (rc == HR_OK)
        rc = hr_lead_check(feeder, err);
    for (size_t i = 0; i < feeder->n_tasks; i++) {
        if (rc == HR_OK)
            rc = hr_pile_join(rows, &feeder->results[i].rows, err);
        hr_pile_clear(&feeder->results[i].rows);
    }
    feeder->drained = rc == HR_OK;
    /* An earlier exchange gives back its memory and its files. */
    hr_run_close_source(run);
    return rc;
}

hr_status hr_feeders_identify(const hr_run *run, hr_buf *out, hr_error *err)
{
    for (size_t i = 0; i < run->n_feeders; i++) {
        hr_identity job;
        char input[HR_HASH_SIZE];
        HR_TRY(hr_identify_job(&job, run->feeders[i].run, err));
        HR_TRY(hr_identify_input(input, run->feeders[i].run, err));
        /* What else an earlier stage does is the job's own steps. */
        hr_buf_printf(out, "%s %s\n", run->spec.staged ? "" : job.job, input);
    }
    return hr_buf_status(out, err);
}

hr_status hr_each_stage(const hr_lead *lead, hr_stage_fn *visit, void *user, hr_error *err)
{
    const hr_run *run = lead->run;
    for (size_t i = 0; i < run->n_feeders; i++)
        HR_TRY(hr_each_stage(&run->feeders[i], visit, user, err));
    return lead->drained || !run->parent ? visit(lead, user, err) : HR_OK;
}
