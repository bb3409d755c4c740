/* The command, with a _command.Hooks object for its hooks. */
#include "peer.h"

#include "api/job.h"

/* Stands for a Python transform while its flags are read; start_chain then replaces its step. */
typedef struct stand_in {
    hr_transform_ops ops;
    PyObject *description; /* owns the texts */
    struct stand_in *earlier;
    hr_option options[];
} stand_in;

typedef struct command {
    hr_py_peer hooks;
    hr_py_runner ray;
    stand_in *stand_ins;
    PyObject *plugins;
} command;

static hr_status take_reference(PyObject *result, void *out, hr_error *err)
{
    (void)err;
    Py_XDECREF(*(PyObject **)out);
    *(PyObject **)out = Py_NewRef(result);
    return HR_OK;
}

static hr_status use_ray(void *user, hr_job *job, hr_error *err)
{
    command *self = user;
    HR_TRY(
        hr_py_invoke(&self->hooks, "runner", take_reference, (void *)&self->ray.object, err, "()"));
    PyGILState_STATE gil = PyGILState_Ensure();
    hr_status rc = hr_py_runner_start(&self->ray, job, err);
    PyGILState_Release(gil);
    return rc;
}

static hr_status never_applied(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    (void)state, (void)step, (void)in;
    return hr_fail(err, HR_USAGE, "the chain was not started");
}

static hr_status take_description(PyObject *result, void *out, hr_error *err)
{
    command *self = out;
    const char *name, *help;
    PyObject *flags;
    if (!PyArg_ParseTuple(result, "ssO!", &name, &help, &PyList_Type, &flags))
        return HR_CALLBACK;
    size_t count = (size_t)PyList_Size(flags);
    stand_in *made = calloc(1, sizeof *made + (count + 1) * sizeof *made->options);
    if (!made)
        return hr_no_memory(err);
    made->ops = (hr_transform_ops){.version = HR_PLUGIN_VERSION,
                                   .name = name,
                                   .help = help,
                                   .options = made->options,
                                   .prefix = "",
                                   .apply = never_applied};
    made->description = Py_NewRef(result);
    made->earlier = self->stand_ins;
    self->stand_ins = made;
    for (size_t i = 0; i < count; i++) {
        hr_option *option = &made->options[i];
        int alone;
        if (!PyArg_ParseTuple(PyList_GetItem(flags, (Py_ssize_t)i), "ssp", &option->name,
                              &option->help, &alone))
            return HR_CALLBACK;
        option->kind = alone ? HR_OPTION_FLAG : HR_OPTION_TEXT;
        option->secret = true; /* the transform itself says what metadata.json may show */
    }
    return HR_OK;
}

/* All that fails before the job starts is the user's to put right. */
static hr_status as_usage(hr_status rc, hr_error *err)
{
    return rc == HR_CALLBACK ? (err->status = HR_USAGE) : rc;
}

static hr_status load_transform(void *user, hr_job *job, const char *spec,
                                const hr_transform_ops **out, hr_error *err)
{
    command *self = user;
    HR_TRY(as_usage(
        hr_py_invoke(&self->hooks, "load_transform", take_description, self, err, "(s)", spec),
        err));
    *out = &self->stand_ins->ops;
    return hr_job_register_transform(job, *out, NULL, err);
}

static hr_status fill_steps(command *self, hr_job *job, const char *settings, hr_error *err)
{
    hr_buf before = {0}, after = {0};
    json_t *filled = NULL;
    hr_status rc = hr_json_dump(&before, job->json, err);
    if (rc == HR_OK)
        rc = hr_py_invoke(&self->hooks, "fill_steps", hr_py_take_bytes, &after, err, "(y#s)",
                          HR_PY_BYTES(before), settings);
    if (rc == HR_OK)
        rc = hr_json_load(&filled, hr_buf_bytes(&after), "the job", err);
    if (rc == HR_OK && json_object_update(job->json, filled) != 0)
        rc = hr_no_memory(err);
    json_decref(filled);
    hr_buf_free(&before);
    hr_buf_free(&after);
    return as_usage(rc, err);
}

static hr_status start_chain(void *user, hr_job *job, const char *settings, hr_buf *params,
                             hr_error *err)
{
    command *self = user;
    HR_TRY(fill_steps(self, job, settings, err));
    HR_TRY(hr_py_invoke(&self->hooks, "parameters", hr_py_take_bytes, params, err, "()"));
    HR_TRY(hr_py_invoke(&self->hooks, "start", take_reference, (void *)&self->plugins, err, "()"));
    return hr_py_register(job, self->plugins, err);
}

static hr_status finish_chain(void *user, const char *stats, hr_buf *new_stats, hr_error *err)
{
    command *self = user;
    return hr_py_invoke(&self->hooks, "finish", hr_py_take_bytes, new_stats, err, "(s)", stats);
}

static void clear(command *self)
{
    while (self->stand_ins) {
        stand_in *last = self->stand_ins;
        self->stand_ins = last->earlier;
        Py_DECREF(last->description);
        free(last);
    }
    Py_XDECREF(self->plugins);
    Py_XDECREF(self->ray.object);
    Py_XDECREF(self->ray.exception); /* the command has printed it */
}

PyObject *hr_py_main(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *arguments;
    command self = {0};
    if (!PyArg_ParseTuple(args, "O!O", &PyTuple_Type, &arguments, &self.hooks.object))
        return NULL;
    int argc = (int)PyTuple_Size(arguments);
    char **argv = (char **)calloc((size_t)argc + 1, sizeof *argv);
    if (!argv)
        return PyErr_NoMemory();
    PyObject *result = NULL;
    for (int i = 0; i < argc; i++)
        if (!(argv[i] = PyBytes_AsString(PyTuple_GetItem(arguments, i))))
            goto cleanup;
    hr_hooks hooks = {.use_ray = use_ray,
                      .load_transform = load_transform,
                      .start_chain = start_chain,
                      .finish_chain = finish_chain,
                      .user = &self};
    PyThreadState *thread = PyEval_SaveThread();
    int status = hr_main(argc, argv, &hooks);
    PyEval_RestoreThread(thread);
    result = PyLong_FromLong(status);
cleanup:
    clear(&self);
    free((void *)argv);
    return result;
}
