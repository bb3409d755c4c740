/* Features: the version of one, and the calls on a store that answer in JSON. */
#include "native.h"

#include "connector/features/plan.h"

static PyObject *feature_version(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *text, *key;
    if (!PyArg_ParseTuple(args, "ss", &text, &key))
        return NULL;
    hr_error err;
    json_t *graph = NULL, *plan = NULL;
    hr_status rc = hr_json_load(&graph, hr_text_bytes(text), "the features", &err);
    if (rc == HR_OK)
        rc = hr_feature_plan(&plan, graph, key, NULL, &err);
    PyObject *version = rc == HR_OK ? PyUnicode_FromString(hr_json_text(plan, "feature_version"))
                                    : hr_py_raise(&err);
    json_decref(plan);
    json_decref(graph);
    return version;
}

typedef struct question {
    double retain_seconds;
    hr_buf answer;
} question;

static PyObject *ask(PyObject *call, hr_py_action *action, question *asked)
{
    PyObject *summary = hr_py_perform(call, action, asked, NULL);
    PyObject *text = summary ? PyUnicode_FromStringAndSize((const char *)asked->answer.data,
                                                           (Py_ssize_t)asked->answer.size)
                             : NULL;
    hr_buf_free(&asked->answer);
    return Py_BuildValue("NN", text, summary);
}

static hr_status do_status(hr_job *job, void *out, hr_error *err)
{
    question *asked = out;
    return hr_features_status(job, &asked->answer, err);
}

static PyObject *status(PyObject *Py_UNUSED(module), PyObject *call)
{
    return ask(call, do_status, &(question){0});
}

static hr_status do_history(hr_job *job, void *out, hr_error *err)
{
    question *asked = out;
    return hr_features_history(job, &asked->answer, err);
}

static PyObject *history(PyObject *Py_UNUSED(module), PyObject *call)
{
    return ask(call, do_history, &(question){0});
}

static hr_status do_compact(hr_job *job, void *out, hr_error *err)
{
    question *asked = out;
    return hr_features_compact(job, asked->retain_seconds, &asked->answer, err);
}

static PyObject *compact(PyObject *Py_UNUSED(module), PyObject *args)
{
    question asked = {0};
    PyObject *call;
    if (!PyArg_ParseTuple(args, "dO!", &asked.retain_seconds, &PyTuple_Type, &call))
        return NULL;
    return ask(call, do_compact, &asked);
}

PyMethodDef hr_py_feature_functions[] = {
    {.ml_name = "feature_version", .ml_meth = feature_version, .ml_flags = METH_VARARGS},
    {.ml_name = "features_status", .ml_meth = status, .ml_flags = METH_VARARGS},
    {.ml_name = "features_history", .ml_meth = history, .ml_flags = METH_VARARGS},
    {.ml_name = "features_compact", .ml_meth = compact, .ml_flags = METH_VARARGS},
    {0},
};
