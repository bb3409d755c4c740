/* The tables of the steps that call a user's function or class. They emit one batch a call, so that
 * a generator runs no further ahead than its rows are wanted. */
#include "peer.h"

#include "column/lattice.h"
#include "plugin/context.h"

/* Rows that come from no file reach a class in tables of this share of the budget. */
#define TABLES_IN_BUDGET 64

typedef struct state {
    hr_py_peer *calls;
    bool resumed; /* the call is being repeated for its next batch */
} state;

static hr_status open_state(void *self, hr_step *step, void **out, hr_error *err)
{
    state *made = calloc(1, sizeof *made);
    if (!made)
        return hr_no_memory(err);
    if (hr_py_invoke(self, "open", hr_py_take_peer, (void *)&made->calls, err, "(n)",
                     (Py_ssize_t)(step->context->memory / TABLES_IN_BUDGET)) != HR_OK) {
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
    self->resumed = false;
    HR_TRY(hr_py_poll(self->calls, step, &batch, err));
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
    self->resumed = true;
    hr_step_again(step);
    return hr_step_emit(step, batch, err);
}

static hr_status apply(void *opened, hr_step *step, const hr_batch *in, hr_error *err)
{
    state *self = opened;
    if (!self->resumed)
        HR_TRY(hr_py_invoke(self->calls, "apply", NULL, NULL, err, "(O&y)", hr_py_batch_capsules,
                            in, hr_step_file(step)));
    return emit_next(self, step, err);
}

static hr_status emit_after(const char *method, state *self, hr_step *step, hr_error *err)
{
    if (!self->resumed)
        HR_TRY(hr_py_invoke(self->calls, method, NULL, NULL, err, "()"));
    return emit_next(self, step, err);
}

static hr_status end_table(void *opened, hr_step *step, hr_error *err)
{
    return emit_after("end_table", opened, step, err);
}

static hr_status flush(void *opened, hr_step *step, hr_error *err)
{
    return emit_after("flush", opened, step, err);
}

static hr_status save(void *opened, hr_buf *out, hr_error *err)
{
    const hr_py_peer *calls = ((state *)opened)->calls;
    hr_batch *none;
    HR_TRY(hr_py_invoke(calls, "save", NULL, NULL, err, "()"));
    HR_TRY(hr_py_poll(calls, NULL, &none, err));
    HR_TRY(hr_py_invoke(calls, "saved", hr_py_take_bytes, out, err, "()"));
    return out->size ? HR_OK : hr_fail(err, HR_UNAVAILABLE, "the transform cannot be pickled");
}

static hr_status restore(void *opened, hr_bytes saved, hr_error *err)
{
    const hr_py_peer *calls = ((state *)opened)->calls;
    hr_batch *none;
    HR_TRY(hr_py_invoke(calls, "restore", NULL, NULL, err, "(y#)", HR_PY_BYTES(saved)));
    return hr_py_poll(calls, NULL, &none, err);
}

/* The answer is worked out before the job starts, so only an exiting Python fails to give it. */
static unsigned class_traits(const hr_options *options, void *plugins)
{
    unsigned traits = HR_TRANSFORM_OPAQUE | HR_TRANSFORM_BY_FILE;
    void *step;
    hr_error ignored;
    if (hr_py_create(&step, NULL, options, plugins, &ignored) != HR_OK)
        return traits;
    hr_py_invoke(step, "traits", hr_py_take_traits, &traits, &ignored, "()");
    hr_py_destroy(step);
    return traits;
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

const hr_transform_ops hr_py_class = {
    .version = HR_PLUGIN_VERSION,
    .name = "python_class",
    .options = (const hr_option[]){{.name = "plugin", .kind = HR_OPTION_INTEGER, .required = true},
                                   {.name = "identity"}, /* by which a resume notices a change */
                                   {0}},
    .traits_for = class_traits,
    .create = hr_py_create,
    .destroy = hr_py_close,
    .open = open_state,
    .apply = apply,
    .end_table = end_table,
    .flush = flush,
    .close = close_state,
    .save = save,
    .restore = restore,
};
