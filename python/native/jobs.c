/* Each function takes (job as JSON, stream capsules, plug-ins, a runner or None) and gives
 * (result, summary). */
#include "native.h"

static hr_status fill_job(hr_job *job, PyObject *inputs, PyObject *plugins, hr_error *err)
{
    hr_status rc = hr_py_register(job, plugins, err);
    for (Py_ssize_t i = 0; rc == HR_OK && i < PyTuple_Size(inputs); i++) {
        struct ArrowArrayStream *input = hr_py_stream(PyTuple_GetItem(inputs, i));
        if (!input)
            return HR_USAGE;
        PyThreadState *thread = PyEval_SaveThread();
        rc = hr_job_read_arrow(job, input, err);
        PyEval_RestoreThread(thread);
    }
    return rc;
}

hr_job *hr_py_open_job(PyObject *args, PyObject **runner)
{
    const char *json;
    PyObject *inputs, *plugins;
    *runner = Py_None;
    if (!PyArg_ParseTuple(args, "sO!O!|O", &json, &PyTuple_Type, &inputs, &PyTuple_Type, &plugins,
                          runner))
        return NULL;
    hr_error err;
    hr_job *job;
    if (hr_job_new(&job, json, &err) == HR_OK && fill_job(job, inputs, plugins, &err) == HR_OK)
        return job;
    hr_py_free_job(job);
    if (!PyErr_Occurred())
        hr_py_raise(&err);
    return NULL;
}

void hr_py_free_job(hr_job *job)
{
    PyThreadState *thread = PyEval_SaveThread();
    hr_job_free(job);
    PyEval_RestoreThread(thread);
}

PyObject *hr_py_call(hr_job *job, PyObject *runner, hr_py_action *action, void *out)
{
    hr_error err;
    hr_py_runner elsewhere = {.object = runner};
    hr_status rc = runner == Py_None ? HR_OK : hr_py_runner_start(&elsewhere, job, &err);
    if (rc == HR_OK) {
        hr_py_poll_signals(job);
        PyThreadState *thread = PyEval_SaveThread();
        rc = action(job, out, &err);
        PyEval_RestoreThread(thread);
    }
    hr_py_runner_end(&elsewhere, job);
    if (PyErr_Occurred()) /* what a signal handler or the runner raised goes up unchanged */
        return NULL;
    return rc == HR_OK ? PyUnicode_FromString(hr_job_summary(job)) : hr_py_raise(&err);
}

PyObject *hr_py_perform(PyObject *args, hr_py_action *action, void *out, void (*after)(hr_job *))
{
    PyObject *runner;
    hr_job *job = hr_py_open_job(args, &runner);
    PyObject *summary = job ? hr_py_call(job, runner, action, out) : NULL;
    if (summary && after)
        after(job);
    if (PyErr_Occurred())
        Py_CLEAR(summary);
    hr_py_free_job(job);
    return summary;
}

/* Takes over `capsule`, which holds `out`. */
static PyObject *fill_capsule(PyObject *capsule, PyObject *args, hr_py_action *action, void *out,
                              void (*after)(hr_job *))
{
    PyObject *summary = capsule ? hr_py_perform(args, action, out, after) : NULL;
    return Py_BuildValue("NN", capsule, summary);
}

static hr_status do_run(hr_job *job, void *out, hr_error *err)
{
    (void)out;
    return hr_job_run(job, err);
}

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args)
{
    return Py_BuildValue("ON", Py_None, hr_py_perform(args, do_run, NULL, NULL));
}

static hr_status do_count(hr_job *job, void *out, hr_error *err)
{
    return hr_job_count(job, out, err);
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *args)
{
    int64_t rows = 0;
    PyObject *summary = hr_py_perform(args, do_count, &rows, NULL);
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
