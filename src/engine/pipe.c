#include "engine/pipe.h"

bool hr_is_sequential(const hr_run *run, int64_t limit)
{
    for (size_t i = 0; i < run->spec.n_steps; i++)
        if (hr_step_ops(run, i)->traits & HR_TRANSFORM_SEQUENTIAL)
            return true;
    return limit >= 0;
}

static hr_status open_steps(hr_pipe *pipe, hr_error *err)
{
    hr_run *run = pipe->run;
    if (!(pipe->links = calloc(run->spec.n_steps + 1, sizeof *pipe->links)))
        return hr_no_memory(err);
    for (size_t i = 0; i < run->spec.n_steps; pipe->n_links = ++i) {
        hr_link *link = &pipe->links[i];
        *link = (hr_link){.step = {.counters = &pipe->tally.counters}, .state = run->transforms[i]};
        if (hr_step_ops(run, i)->open)
            HR_TRY(hr_step_ops(run, i)->open(run->transforms[i], &link->step, &link->state, err));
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

static hr_status scan(hr_pipe *pipe, hr_batch **out, hr_error *err)
{
    *out = pipe->trial;
    pipe->trial = NULL;
    if (!pipe->scanner)
        return HR_OK;
    HR_TRY(hr_scanner_next(pipe->scanner, out, err));
    if (!*out || hr_pace(pipe->run, hr_batch_rows(*out), err) == HR_OK)
        return HR_OK;
    hr_batch_free(*out);
    *out = NULL;
    return err->status;
}

static hr_batch *take_emitted(hr_step *step)
{
    hr_batch *batch = step->emitted.items[step->taken];
    step->emitted.items[step->taken++] = NULL;
    if (step->taken == step->emitted.count) {
        hr_batches_clear(&step->emitted);
        step->taken = 0;
    }
    return batch;
}

/* The next batch that the first `depth` steps give; NULL after their last. */
static hr_status pull(hr_pipe *pipe, size_t depth, hr_batch **out, hr_error *err)
{
    if (!depth)
        return scan(pipe, out, err);
    hr_link *link = &pipe->links[depth - 1];
    const hr_transform_ops *ops = hr_step_ops(pipe->run, depth - 1);
    *out = NULL;
    while (!link->step.emitted.count && !link->ended) {
        pipe->tally.cut_short |= link->step.stopped;
        if (!link->step.stopped && !link->step.again)
            HR_TRY(pull(pipe, depth - 1, &link->in, err));
        link->step.again = false;
        hr_batch *in = link->in;
        hr_status rc = hr_check_cancel(&pipe->run->context, err);
        if (rc == HR_OK && !in && ops->flush)
            rc = ops->flush(link->state, &link->step, err);
        else if (rc == HR_OK && in && (hr_batch_rows(in) || !(ops->traits & HR_TRANSFORM_OPAQUE)))
            rc = ops->apply(link->state, &link->step, in, err);
        HR_TRY(rc);
        if (!link->step.again) {
            link->ended = !in;
            link->in = NULL;
            hr_batch_free(in);
        }
    }
    if (link->step.emitted.count)
        *out = take_emitted(&link->step);
    return HR_OK;
}

hr_status hr_pipe_next(hr_pipe *pipe, hr_batch **out, hr_error *err)
{
    return pull(pipe, pipe->n_links, out, err);
}

static hr_status no_columns(hr_batch **out, hr_error *err)
{
    hr_type *type = hr_type_new("", "+s");
    hr_status rc = type ? hr_batch_of_nulls(out, type, 0, err) : hr_no_memory(err);
    hr_type_free(type);
    return rc;
}

hr_status hr_steps_try(hr_run *run, const hr_type *type, hr_batch **out, hr_error *err)
{
    *out = NULL;
    if (hr_run_is_opaque(run))
        return no_columns(out, err);
    hr_pipe pipe = {.run = run};
    hr_status rc = open_steps(&pipe, err);
    if (rc == HR_OK)
        rc = hr_batch_of_nulls(&pipe.trial, type, 0, err);
    if (rc == HR_OK)
        rc = hr_pipe_next(&pipe, out, err);
    hr_pipe_close(&pipe);
    hr_tally_clear(&pipe.tally);
    return rc == HR_OK && !*out ? hr_batch_of_nulls(out, type, 0, err) : rc;
}

void hr_pipe_close(hr_pipe *pipe)
{
    for (size_t i = 0; i < pipe->n_links; i++) {
        const hr_transform_ops *ops = hr_step_ops(pipe->run, i);
        if (ops->open && ops->close)
            ops->close(pipe->links[i].state);
        hr_batches_clear(&pipe->links[i].step.emitted);
        hr_batch_free(pipe->links[i].in);
    }
    free(pipe->links);
    hr_batch_free(pipe->trial);
    hr_scanner_free(pipe->scanner);
    *pipe = (hr_pipe){.tally = pipe->tally};
}
