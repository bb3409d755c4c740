/* The table of a step that calls a user's Python. It emits one batch a call, so that a generator
 * runs no further ahead than its rows are wanted. */
#include "peer.h"

#include "column/lattice.h"

typedef struct state {
    hr_py_peer *calls;
    bool resumed; /* the call is being repeated for its next batch */
} state;

static hr_status open_state(void *self, hr_step *step, void **out, hr_error *err)
{
    (void)step;
    state *made = calloc(1, sizeof *made);
    if (!made)
        return hr_no_memory(err);
    if (hr_py_invoke(self, "open", hr_py_take_peer, (void *)&made->calls, err, "()") != HR_OK) {
        free(made);
        return err->status;
    }
    made->calls->context = ((hr_py_peer *)self)->context;
    *out = made;
    return HR_OK;
}

static hr_status emit_next(state *self, hr_step *step, hr_error *err)
{
    hr_batch *batch;
    HR_TRY(hr_py_poll(self->calls, &batch, err));
    self->resumed = batch != NULL;
    if (!batch)
        return HR_OK;
    /* Unmeasured integers could not widen to doubles without the function being called again. */
    hr_type *measured = hr_batch_measure(batch);
    if (!measured) {
        hr_batch_free(batch);
        return hr_no_memory(err);
    }
    hr_type_free(batch->type);
    batch->type = measured;
    hr_step_again(step);
    return hr_step_emit(step, batch, err);
}

static hr_status apply(void *opened, hr_step *step, const hr_batch *in, hr_error *err)
{
    state *self = opened;
    if (!self->resumed)
        HR_TRY(
            hr_py_invoke(self->calls, "apply", NULL, NULL, err, "(O&)", hr_py_batch_capsules, in));
    return emit_next(self, step, err);
}

static hr_status flush(void *opened, hr_step *step, hr_error *err)
{
    state *self = opened;
    if (!self->resumed)
        HR_TRY(hr_py_invoke(self->calls, "flush", NULL, NULL, err, "()"));
    return emit_next(self, step, err);
}

static void close_state(void *opened)
{
    hr_py_close(((state *)opened)->calls);
    free(opened);
}

const hr_transform_ops hr_py_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "python",
    .options =
        (const hr_option[]){{.name = "plugin", .kind = HR_OPTION_INTEGER, .required = true}, {0}},
    .traits = HR_TRANSFORM_OPAQUE,
    .create = hr_py_create,
    .destroy = hr_py_close,
    .open = open_state,
    .apply = apply,
    .flush = flush,
    .close = close_state,
};
