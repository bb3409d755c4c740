/* headrace._core: jobs go in as JSON, and results come out as Arrow capsules. */
#ifndef HR_NATIVE_H
#define HR_NATIVE_H

#include <Python.h>

#include "base/base.h"

/* Raises the exception that goes with err->status, and returns NULL. */
PyObject *hr_py_raise(const hr_error *err);

/* A capsule that owns a struct, released at first, for the caller to fill through *out. */
PyObject *hr_py_new_stream(struct ArrowArrayStream **out);
PyObject *hr_py_new_schema(struct ArrowSchema **out);
/* These borrow the struct of anyone's capsule; NULL with an exception if it is the wrong kind. */
struct ArrowArrayStream *hr_py_stream(PyObject *capsule);
struct ArrowSchema *hr_py_schema(PyObject *capsule);

/* For a call that Python makes itself: runs the signal handlers, and cancels if one raises. */
void hr_py_poll_signals(hr_job *job);
/* For a stream that others pull, from any thread: cancels on Ctrl-C, and never takes the GIL. */
void hr_py_watch_interrupts(hr_job *job);

/* Makes the tuple from _plugins.bound known to the job. It is borrowed while a call starts a run;
 * the run then holds what it needs. */
hr_status hr_py_register(hr_job *job, PyObject *plugins, hr_error *err);

/* The module's functions that run a job. */
extern PyMethodDef hr_py_job_functions[];

#endif
