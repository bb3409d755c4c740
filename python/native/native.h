/* headrace._core: jobs go in as JSON, and results come out as Arrow capsules. */
#ifndef HR_NATIVE_H
#define HR_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "base/base.h"

/* Raises the exception that goes with err->status, and returns NULL. */
PyObject *hr_py_raise(const hr_error *err);
/* The other way round; HR_CALLBACK for a class that is not ours. */
hr_status hr_py_status_of(PyObject *exception_class);

/* A capsule that owns a struct, released at first, for the caller to fill through *out. */
PyObject *hr_py_new_stream(struct ArrowArrayStream **out);
PyObject *hr_py_new_schema(struct ArrowSchema **out);
PyObject *hr_py_new_array(struct ArrowArray **out);
/* These borrow the struct of anyone's capsule; NULL with an exception if it is the wrong kind. */
struct ArrowArrayStream *hr_py_stream(PyObject *capsule);
struct ArrowSchema *hr_py_schema(PyObject *capsule);
struct ArrowArray *hr_py_array(PyObject *capsule);

/* For a call that Python makes itself: runs the signal handlers, and cancels if one raises. */
void hr_py_poll_signals(hr_job *job);
/* For a stream that others pull, from any thread: cancels on Ctrl-C, and never takes the GIL. */
void hr_py_watch_interrupts(hr_job *job);

typedef struct hr_py_visit {
    PyGILState_STATE gil;
    PyObject *type, *value, *traceback; /* an exception that was already on its way up */
} hr_py_visit;

/* Takes the GIL on any thread; false once the interpreter is exiting. */
bool hr_py_enter(hr_py_visit *visit);
void hr_py_leave(hr_py_visit *visit);
hr_status hr_py_exiting(hr_error *err);
/* Hands the current exception to the plug-in's `keep`, and returns HR_CALLBACK. */
hr_status hr_py_failed(PyObject *plugin, hr_error *err);
extern PyMethodDef hr_py_callback_functions[];

/* Makes the tuple from _plugins.bound known to the job. It is borrowed while a call starts a run;
 * the run then holds what it needs. */
hr_status hr_py_register(hr_job *job, PyObject *plugins, hr_error *err);

/* Runs without the GIL. */
typedef hr_status hr_py_action(hr_job *job, void *out, hr_error *err);

/* `args` are those of a function in jobs.c. NULL with an exception on failure. */
hr_job *hr_py_open_job(PyObject *args, PyObject **runner);
void hr_py_free_job(hr_job *job);
/* Returns the summary. `runner` may be None. */
PyObject *hr_py_call(hr_job *job, PyObject *runner, hr_py_action *action, void *out);
/* Opens, calls and frees. `after` may be NULL, and is for a job that outlives the call. */
PyObject *hr_py_perform(PyObject *args, hr_py_action *action, void *out, void (*after)(hr_job *));

typedef struct hr_py_runner {
    PyObject *object; /* borrowed */
    PyObject *exception;
    hr_runner_ops ops;
} hr_py_runner;

hr_status hr_py_runner_start(hr_py_runner *runner, hr_job *job, hr_error *err);
/* Takes the runner off the job, and raises what it raised. */
void hr_py_runner_end(hr_py_runner *runner, hr_job *job);

/* The module's functions that run a job, and those that run its pieces. */
extern PyMethodDef hr_py_job_functions[], hr_py_task_functions[];
extern PyMethodDef hr_py_iterator_functions[], hr_py_feature_functions[];
PyObject *hr_py_main(PyObject *module, PyObject *args);
PyObject *hr_py_make_rows(PyObject *module, PyObject *args);

#endif
