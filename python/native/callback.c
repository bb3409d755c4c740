/* How the engine's threads call into Python, and stop doing so when the interpreter exits. */
#include "native.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/system.h"

enum { EXIT_PATIENCE_MS = 2000, EXIT_POLL_MS = 5 };

/* A thread that asks a finalizing interpreter for the GIL never returns. */
static atomic_bool exiting;
static atomic_int visitors;
static _Thread_local bool took_interrupt;

bool hr_py_enter(hr_py_visit *visit)
{
    visitors++;
    if (exiting) {
        visitors--;
        return false;
    }
    visit->gil = PyGILState_Ensure();
    PyErr_Fetch(&visit->type, &visit->value, &visit->traceback);
    return true;
}

void hr_py_leave(hr_py_visit *visit)
{
    PyErr_Restore(visit->type, visit->value, visit->traceback);
    PyGILState_Release(visit->gil);
    visitors--;
}

hr_status hr_py_exiting(hr_error *err)
{
    return hr_fail(err, HR_CANCELLED, "the job was cancelled, because Python is exiting");
}

hr_status hr_py_failed(PyObject *plugin, hr_error *err)
{
    PyObject *type, *value, *traceback;
    took_interrupt |= PyErr_ExceptionMatches(PyExc_KeyboardInterrupt);
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    PyObject *line = PyObject_CallMethod(plugin, "keep", "(O)", value);
    const char *text = line ? PyUnicode_AsUTF8AndSize(line, NULL) : NULL;
    PyErr_Clear();
    PyObject *ends_job = PyObject_GetAttrString(plugin, "ends_job");
    PyErr_Clear();
    hr_status rc = hr_fail(err, ends_job == Py_True ? HR_ABORTED : HR_CALLBACK, "%s",
                           text ? text : "a Python plug-in failed");
    Py_XDECREF(ends_job);
    Py_XDECREF(line);
    Py_XDECREF(traceback);
    Py_XDECREF(value);
    Py_XDECREF(type);
    return rc;
}

static PyObject *end_callbacks(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    exiting = true;
    PyThreadState *thread = PyEval_SaveThread();
    for (int waited = 0; visitors && waited < EXIT_PATIENCE_MS; waited += EXIT_POLL_MS)
        hr_sleep_ms(EXIT_POLL_MS);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

/* A stream over a Python source waits for threads that need the GIL, which its consumer may hold.
 * The stable ABI cannot ask whether it does, so these take the GIL in order to let go of it. */

static int guarded_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct ArrowArrayStream *inner = stream->private_data;
    return inner->get_schema(inner, out);
}

static int guarded_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct ArrowArrayStream *inner = stream->private_data;
    hr_py_visit visit;
    if (!hr_py_enter(&visit))
        return ECANCELED;
    took_interrupt = false;
    PyThreadState *thread = PyEval_SaveThread();
    int code = inner->get_next(inner, out);
    PyEval_RestoreThread(thread);
    if (took_interrupt) /* a stream carries only text, so Python must raise it again */
        PyErr_SetInterrupt();
    hr_py_leave(&visit);
    return code;
}

static const char *guarded_error(struct ArrowArrayStream *stream)
{
    struct ArrowArrayStream *inner = stream->private_data;
    return exiting ? "Python is exiting" : inner->get_last_error(inner);
}

static void guarded_release(struct ArrowArrayStream *stream)
{
    struct ArrowArrayStream *inner = stream->private_data;
    hr_py_visit visit;
    stream->release = NULL;
    if (!hr_py_enter(&visit)) /* its threads end with the process */
        return;
    PyThreadState *thread = PyEval_SaveThread();
    inner->release(inner);
    PyEval_RestoreThread(thread);
    hr_py_leave(&visit);
    free(inner);
}

static PyObject *guard_stream(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    struct ArrowArrayStream *stream = hr_py_stream(capsule);
    if (!stream)
        return NULL;
    struct ArrowArrayStream *inner = malloc(sizeof *inner);
    if (!inner)
        return PyErr_NoMemory();
    *inner = *stream;
    *stream = (struct ArrowArrayStream){.get_schema = guarded_schema,
                                        .get_next = guarded_next,
                                        .get_last_error = guarded_error,
                                        .release = guarded_release,
                                        .private_data = inner};
    return Py_NewRef(capsule);
}

static void *watch_parent(void *parent)
{
    while (getppid() == (pid_t)(intptr_t)parent)
        hr_sleep_ms(HR_POLL_MS);
    _exit(EXIT_FAILURE);
}

/* For a worker process. A thread of Python's could not do this while a function holds the GIL. */
static PyObject *end_with_parent(PyObject *Py_UNUSED(module), PyObject *parent)
{
    void *id = PyLong_AsVoidPtr(parent);
    if (PyErr_Occurred())
        return NULL;
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, watch_parent, id)) != 0)
        return PyErr_SetFromErrno(PyExc_OSError);
    pthread_detach(thread);
    return Py_NewRef(Py_None);
}

PyMethodDef hr_py_callback_functions[] = {
    {.ml_name = "end_with_parent", .ml_meth = end_with_parent, .ml_flags = METH_O},
    {.ml_name = "guard_stream", .ml_meth = guard_stream, .ml_flags = METH_O},
    {.ml_name = "end_callbacks", .ml_meth = end_callbacks, .ml_flags = METH_NOARGS},
    {0},
};
