/* What the tables of Python plug-ins share: each call goes to a _peer.Peer. */
#ifndef HR_PEER_H
#define HR_PEER_H

#include "native.h"

/* A source, a sink or a transform, or a reader, writer or state of one. */
typedef struct hr_py_peer {
    PyObject *object;
    hr_context *context;
} hr_py_peer;

/* Turns what a method returned into `out`. Has the GIL, and may fail by raising. */
typedef hr_status hr_py_take_fn(PyObject *result, void *out, hr_error *err);

/* Calls a method from any thread. `format` makes a tuple of arguments; `take` may be NULL. */
hr_status hr_py_invoke(const hr_py_peer *on, const char *name, hr_py_take_fn *take, void *out,
                       hr_error *err, const char *format, ...);
/* Makes a peer with no context. */
hr_status hr_py_take_peer(PyObject *result, void *out, hr_error *err);
/* These append to an hr_buf, and set bits by their names in an unsigned. */
hr_status hr_py_take_bytes(PyObject *result, void *buf, hr_error *err);
hr_status hr_py_take_traits(PyObject *names, void *traits, hr_error *err);
hr_bytes hr_py_bytes_of(PyObject *object);
/* The two arguments of the format "y#", for which a null pointer would mean None. */
#define HR_PY_BYTES(bytes) (bytes).size ? (const char *)(bytes).data : "", (Py_ssize_t)(bytes).size
/* Makes an argument of an hr_batch, for the format "O&". */
PyObject *hr_py_batch_capsules(void *batch);
/* Calls `poll` until it gives the capsules of a batch, or True, for which *out is NULL. With a
 * `step`, None ends a table, and text is JSON to add to the counters. */
hr_status hr_py_poll(const hr_py_peer *on, hr_step *step, hr_batch **out, hr_error *err);

/* Finds the plug-in that the option "plugin" names. */
hr_status hr_py_create(void **self, hr_context *context, const hr_options *given, void *plugins,
                       hr_error *err);
void hr_py_destroy(void *self);
/* Calls `close`, and destroys. */
void hr_py_close(void *self);

extern const hr_transform_ops hr_py_transform, hr_py_class;

#endif
