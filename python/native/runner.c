/* A Python object as a job's runner; _runner.Runner describes it. */
#include "native.h"

#define NO_PARCELS ((size_t)-1)

/* Keeps the first exception for hr_py_runner_end, so that the engine tidies up with none set. */
static hr_status fail(hr_py_runner *runner, hr_error *err)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    PyObject *text = PyObject_Str(value);
    const char *message = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    hr_status rc =
        hr_fail(err, hr_py_status_of(type), "%s", message && *message ? message : "cancelled");
    if (traceback)
        PyException_SetTraceback(value, traceback);
    if (!runner->exception)
        runner->exception = Py_NewRef(value);
    Py_XDECREF(text);
    Py_XDECREF(traceback);
    Py_DECREF(value);
    Py_DECREF(type);
    return rc;
}

static hr_status submit_with_parcels(void *user, size_t index, hr_bytes task, size_t leaves,
                                     hr_error *err)
{
    hr_py_runner *runner = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *done = PyObject_CallMethod(runner->object, "submit", "ny#n", (Py_ssize_t)index,
                                         task.data, (Py_ssize_t)task.size, (Py_ssize_t)leaves);
    hr_status rc = done ? HR_OK : fail(runner, err);
    Py_XDECREF(done);
    PyGILState_Release(gil);
    return rc;
}

static hr_status submit(void *user, size_t index, hr_bytes task, hr_error *err)
{
    return submit_with_parcels(user, index, task, NO_PARCELS, err);
}

static bool unpack_answer(PyObject *answer, size_t *index, hr_buf *receipt,
                          struct ArrowArrayStream *rows)
{
    const char *data;
    Py_ssize_t task, size;
    PyObject *capsule;
    if (!PyArg_ParseTuple(answer, "ny#O", &task, &data, &size, &capsule))
        return false;
    *index = (size_t)task;
    hr_buf_append(receipt, data, (size_t)size);
    if (capsule == Py_None)
        return true;
    struct ArrowArrayStream *given = hr_py_stream(capsule);
    if (given) {
        *rows = *given;
        given->release = NULL;
    }
    return given != NULL;
}

static hr_status wait_for_one(void *user, size_t *index, hr_buf *receipt,
                              struct ArrowArrayStream *rows, hr_error *err)
{
    hr_py_runner *runner = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *answer = PyObject_CallMethod(runner->object, "wait", NULL);
    bool answered = answer && (answer == Py_None || unpack_answer(answer, index, receipt, rows));
    hr_status rc = answered ? HR_OK : fail(runner, err);
    Py_XDECREF(answer);
    PyGILState_Release(gil);
    return rc;
}

static void cancel(void *user)
{
    hr_py_runner *runner = user;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *type, *value, *traceback; /* what a signal handler raised */
    PyErr_Fetch(&type, &value, &traceback);
    PyObject *done = PyObject_CallMethod(runner->object, "cancel", NULL);
    hr_error second;
    if (!done)
        fail(runner, &second);
    Py_XDECREF(done);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(gil);
}

hr_status hr_py_runner_start(hr_py_runner *runner, hr_job *job, hr_error *err)
{
    hr_buf json = {0};
    hr_status rc = hr_job_export(job, &json, err);
    PyObject *count = NULL;
    if (rc == HR_OK)
        count =
            PyObject_CallMethod(runner->object, "start", "s#", json.data, (Py_ssize_t)json.size);
    runner->ops = (hr_runner_ops){.parallelism = count ? PyLong_AsLongLong(count) : 0,
                                  .submit = submit,
                                  .wait = wait_for_one,
                                  .cancel = cancel,
                                  .submit_with_parcels = submit_with_parcels};
    if (PyErr_Occurred())
        rc = fail(runner, err);
    if (rc == HR_OK)
        hr_job_use_runner(job, &runner->ops, runner);
    Py_XDECREF(count);
    hr_buf_free(&json);
    return rc;
}

void hr_py_runner_end(hr_py_runner *runner, hr_job *job)
{
    hr_job_use_runner(job, NULL, NULL);
    if (runner->exception && !PyErr_Occurred())
        PyErr_SetObject((PyObject *)Py_TYPE(runner->exception), runner->exception);
    Py_CLEAR(runner->exception);
}
