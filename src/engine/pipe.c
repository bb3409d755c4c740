#include "engine/pipe.h"

static const hr_transform_ops *step_ops(const hr_run *run, size_t step)
{
    return run->spec.steps[step].plugin.ops;
}

bool hr_is_sequential(const hr_run *run, int64_t limit)
{
    for (size_t i = 0; i < run->spec.n_steps; i++)
        if (step_ops(run, i)->traits & HR_TRANSFORM_SEQUENTIAL)
            return true;
    return limit >= 0;
}

static hr_status open_steps(hr_pipe *pipe, hr_error *err)
{
    hr_run *run = pipe->run;
    if (!(pipe->states = (void **)calloc(run->spec.n_steps + 1, sizeof *pipe->states)))
        return hr_no_memory(err);
    for (; pipe->n_states < run->spec.n_steps; pipe->n_states++) {
        const hr_part *step = &run->spec.steps[pipe->n_states];
        const hr_transform_ops *ops = step->plugin.ops;
        void **state = &pipe->states[pipe->n_states];
        *state = step->plugin.user;
        if (ops->open)
            HR_TRY(ops->open(state, &run->context, hr_options_of(step->options), step->plugin.user,
                             err));
    }
    return HR_OK;
}

/* Replaces *batch, with NULL if a step gives nothing for it. */
static hr_status apply_steps(hr_pipe *pipe, hr_batch **batch, hr_error *err)
{
    for (size_t i = 0; *batch && i < pipe->n_states; i++) {
        hr_batch *in = *batch;
        bool done = false;
        *batch = NULL;
        hr_status rc = step_ops(pipe->run, i)->apply(pipe->states[i], in, batch, &done, err);
        hr_batch_free(in);
        HR_TRY(rc);
        pipe->done |= done;
        pipe->tally.cut_short |= done;
    }
    return HR_OK;
}

hr_status hr_pipe_open(hr_pipe *pipe, hr_run *run, const hr_order *order, size_t first,
                       size_t count, hr_rejects *rejects, hr_error *err)
{
    *pipe = (hr_pipe){.run = run};
    if (!(pipe->scanner = hr_scanner_new(run, order, first, count, rejects, &pipe->tally)))
        return hr_no_memory(err);
    /* A survey is of the source's types. */
    return order->purpose == HR_PURPOSE_ROWS ? open_steps(pipe, err) : HR_OK;
}

hr_status hr_pipe_next(hr_pipe *pipe, hr_batch **out, hr_error *err)
{
    for (*out = NULL; !*out && !pipe->done;) {
        HR_TRY(hr_scanner_next(pipe->scanner, out, err));
        pipe->done = !*out;
        if (*out && hr_pace(pipe->run, hr_batch_rows(*out), err) != HR_OK) {
            hr_batch_free(*out);
            *out = NULL;
            return err->status;
        }
        HR_TRY(apply_steps(pipe, out, err));
    }
    return HR_OK;
}

hr_status hr_steps_try(hr_run *run, const hr_type *type, hr_batch **out, hr_error *err)
{
    hr_pipe pipe = {.run = run};
    hr_status rc = open_steps(&pipe, err);
    if (rc == HR_OK)
        rc = hr_batch_of_nulls(out, type, 0, err);
    if (rc == HR_OK)
        rc = apply_steps(&pipe, out, err);
    hr_pipe_close(&pipe);
    return rc == HR_OK && !*out ? hr_batch_of_nulls(out, type, 0, err) : rc;
}

void hr_pipe_close(hr_pipe *pipe)
{
    for (size_t i = 0; i < pipe->n_states; i++)
        if (step_ops(pipe->run, i)->close)
            step_ops(pipe->run, i)->close(pipe->states[i]);
    free((void *)pipe->states);
    hr_scanner_free(pipe->scanner);
    *pipe = (hr_pipe){.tally = pipe->tally};
}
