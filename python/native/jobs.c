/* Each function takes (job as JSON, stream capsules, plug-ins) and gives (result, summary). */
#include "native.h"

/* Runs without the GIL. */
typedef hr_status action_fn(hr_job *job, void *out, hr_error *err);

static hr_status open_job(hr_job **out, const char *json, PyObject *inputs, PyObject *plugins,
                          hr_error *err)
{
    hr_status rc = hr_job_new(out, json, err);
    if (rc == HR_OK)
        rc = hr_py_register(*out, plugins, err);
    for (Py_ssize_t i = 0; rc == HR_OK && i < PyTuple_Size(inputs); i++) {
        struct ArrowArrayStream *input = hr_py_stream(PyTuple_GetItem(inputs, i));
        if (!input)
            return HR_USAGE;
        PyThreadState *thread = PyEval_SaveThread();
        rc = hr_job_read_arrow(*out, input, err);
        PyEval_RestoreThread(thread);
    }
    return rc;
}

/* Returns the summary. `after` may be NULL, and is for a job that outlives the call. */
static PyObject *perform(PyObject *args, action_fn *action, void *out, void (*after)(hr_job *))
{
    const char *json;
    PyObject *inputs, *plugins;
    if (!PyArg_ParseTuple(args, "sO!O!", &json, &PyTuple_Type, &inputs, &PyTuple_Type, &plugins))
        return NULL;
    hr_error err;
    hr_job *job = NULL;
    hr_status rc = open_job(&job, json, inputs, plugins, &err);
    if (rc == HR_OK) {
        hr_py_poll_signals(job);
        PyThreadState *thread = PyEval_SaveThread();
        rc = action(job, out, &err);
        PyEval_RestoreThread(thread);
    }
    if (rc == HR_OK && after && !PyErr_Occurred())
        after(job);

    PyObject *summary = NULL;
    if (!PyErr_Occurred()) /* what a signal handler raised goes up unchanged */
        summary = rc == HR_OK ? PyUnicode_FromString(hr_job_summary(job)) : hr_py_raise(&err);
    PyThreadState *thread = PyEval_SaveThread();
    hr_job_free(job);
    PyEval_RestoreThread(thread);
    return summary;
}

/* Takes over `capsule`, which holds `out`. */
static PyObject *fill_capsule(PyObject *capsule, PyObject *args, action_fn *action, void *out,
                              void (*after)(hr_job *))
{
    PyObject *summary = capsule ? perform(args, action, out, after) : NULL;
    return Py_BuildValue("NN", capsule, summary);
}

static hr_status do_run(hr_job *job, void *out, hr_error *err)
{
    (void)out;
    return hr_job_run(job, err);
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args)
{
    return Py_BuildValue("ON", Py_None, perform(args, do_run, NULL, NULL));
}

static hr_status do_count(hr_job *job, void *out, hr_error *err)
{
    return hr_job_count(job, out, err);
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *args)
{
    int64_t rows = 0;
    PyObject *summary = perform(args, do_count, &rows, NULL);
    return Py_BuildValue("LN", (long long)rows, summary);
}

static hr_status do_schema(hr_job *job, void *out, hr_error *err)
{
    hr_type *type;
    HR_TRY(hr_job_schema(job, &type, err));
    hr_status rc = hr_type_export(type, out, err);
    hr_type_free(type);
    return rc;
}

static PyObject *schema(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct ArrowSchema *out;
    PyObject *capsule = hr_py_new_schema(&out);
    return fill_capsule(capsule, args, do_schema, out, NULL);
}

static hr_status do_collect(hr_job *job, void *out, hr_error *err)
{
    return hr_job_collect(job, out, err);
}

static PyObject *collect(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct ArrowArrayStream *out;
    PyObject *capsule = hr_py_new_stream(&out);
    return fill_capsule(capsule, args, do_collect, out, NULL);
}

static hr_status do_stream(hr_job *job, void *out, hr_error *err)
{
    return hr_job_stream(job, out, err);
}

static PyObject *stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    struct ArrowArrayStream *out;
    PyObject *capsule = hr_py_new_stream(&out);
    return fill_capsule(capsule, args, do_stream, out, hr_py_watch_interrupts);
}

PyMethodDef hr_py_job_functions[] = {
    {.ml_name = "run", .ml_meth = run, .ml_flags = METH_VARARGS},
    {.ml_name = "count", .ml_meth = count, .ml_flags = METH_VARARGS},
    {.ml_name = "schema", .ml_meth = schema, .ml_flags = METH_VARARGS},
    {.ml_name = "collect", .ml_meth = collect, .ml_flags = METH_VARARGS},
    {.ml_name = "stream", .ml_meth = stream, .ml_flags = METH_VARARGS},
    {0},
};
