/* The tables of a source and a sink that pass each call to an object of _plugins.py. */
#define PY_SSIZE_T_CLEAN
#include "native.h"

#include <stdarg.h>

/* The two arguments of the format "y#", for which a null pointer would mean None. */
#define BYTES(bytes) (bytes).size ? (const char *)(bytes).data : "", (Py_ssize_t)(bytes).size

/* A source or a sink, or a reader or writer of one. */
typedef struct peer {
    PyObject *object;
    hr_context *context;
} peer;

/* Turns what a method returned into `out`. Has the GIL, and may fail by raising. */
typedef hr_status take_fn(PyObject *result, void *out, hr_error *err);

/* Calls a method from any thread. `format` makes a tuple of arguments; `take` may be NULL. */
static hr_status call(const peer *on, const char *name, take_fn *take, void *out, hr_error *err,
                      const char *format, ...)
{
    hr_py_visit visit;
    if (!hr_py_enter(&visit))
        return hr_py_exiting(err);
    va_list values;
    va_start(values, format);
    PyObject *arguments = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *method = arguments ? PyObject_GetAttrString(on->object, name) : NULL;
    PyObject *result = method ? PyObject_CallObject(method, arguments) : NULL;
    hr_status rc = result && take ? take(result, out, err) : HR_OK;
    if (PyErr_Occurred())
        rc = hr_py_failed(on->object, err);
    Py_XDECREF(result);
    Py_XDECREF(method);
    Py_XDECREF(arguments);
    hr_py_leave(&visit);
    return rc;
}

static hr_bytes bytes_of(PyObject *object)
{
    const char *data = PyBytes_AsString(object);
    return (hr_bytes){(const uint8_t *)data, data ? (size_t)PyBytes_Size(object) : 0};
}

static hr_status take_bytes(PyObject *result, void *buf, hr_error *err)
{
    hr_bytes bytes = bytes_of(result);
    hr_buf_append(buf, bytes.data, bytes.size);
    return hr_buf_status(buf, err);
}

static hr_status take_peer(PyObject *result, void *out, hr_error *err)
{
    peer *made = *(void **)out = malloc(sizeof *made);
    if (!made)
        return hr_no_memory(err);
    *made = (peer){.object = Py_NewRef(result)};
    return HR_OK;
}

static hr_status take_traits(PyObject *names, void *traits, hr_error *err)
{
    static const struct {
        const char *name;
        unsigned bit;
    } known[] = {
        {"repeatable", HR_SOURCE_REPEATABLE},
        {"staged", HR_SINK_STAGED},
        {"widens", HR_SINK_WIDENS},
        {"ordered", HR_SINK_ORDERED},
        {"local", HR_SINK_LOCAL},
    };
    (void)err;
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++)
        for (size_t k = 0; k < HR_COUNT(known); k++)
            if (PyUnicode_CompareWithASCIIString(PyList_GetItem(names, i), known[k].name) == 0)
                *(unsigned *)traits |= known[k].bit;
    return HR_OK;
}

static const hr_option options[] = {
    {.name = "plugin", .kind = HR_OPTION_INTEGER, .required = true},
    {.name = "location"}, /* a sink's, by which a resume finds its journal */
    {0},
};

static hr_status create(void **self, hr_context *context, const hr_options *given, void *plugins,
                        hr_error *err)
{
    HR_TRY(call(&(peer){.object = plugins}, "__getitem__", take_peer, (void *)self, err, "(L)",
                (long long)hr_option_integer(given, "plugin")));
    ((peer *)*self)->context = context;
    return HR_OK;
}

static void destroy(void *self)
{
    hr_py_visit visit;
    if (hr_py_enter(&visit)) {
        Py_DECREF(((peer *)self)->object);
        hr_py_leave(&visit);
    }
    free(self);
}

static void close_peer(void *self)
{
    call(self, "close", NULL, NULL, &(hr_error){0}, "()");
    destroy(self);
}

/* ---- The source ---- */

static hr_status take_splits(PyObject *splits, void *plan, hr_error *err)
{
    for (Py_ssize_t i = 0; i < PyList_Size(splits); i++)
        HR_TRY(hr_plan_add(plan, bytes_of(PyList_GetItem(splits, i)), -1, -1, err));
    return HR_OK;
}

static hr_status plan_source(void *self, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                             hr_error *err)
{
    HR_TRY(call(self, "traits", take_traits, traits, err, "()"));
    return call(self, "plan", take_splits, plan, err, "(L)",
                (long long)(scan->splits > 0 ? scan->splits : scan->parallelism));
}

static hr_status open_reader(void *self, const hr_scan *scan, hr_bytes split, void **reader,
                             hr_error *err)
{
    HR_TRY(call(self, "open", take_peer, (void *)reader, err, "(y#n)", BYTES(split),
                (Py_ssize_t)scan->block_bytes));
    ((peer *)*reader)->context = ((peer *)self)->context;
    return HR_OK;
}

typedef struct answer {
    hr_batch *batch;
    bool ended;
} answer;

/* The two capsules of a batch; or whether the split has ended, if there is none. */
static hr_status take_answer(PyObject *result, void *out, hr_error *err)
{
    answer *got = out;
    got->ended = result == Py_True;
    if (PyBool_Check(result))
        return HR_OK;
    struct ArrowSchema *schema = hr_py_schema(PyTuple_GetItem(result, 0));
    struct ArrowArray *array = schema ? hr_py_array(PyTuple_GetItem(result, 1)) : NULL;
    return array ? hr_batch_import(&got->batch, schema, array, err) : HR_CALLBACK;
}

static hr_status next_block(void *reader, hr_block *out, hr_error *err)
{
    answer got = {0};
    while (!got.batch && !got.ended) {
        HR_TRY(hr_check_cancel(((peer *)reader)->context, err));
        HR_TRY(call(reader, "poll", take_answer, &got, err, "()"));
    }
    *out = (hr_block){.kind = got.batch ? HR_BLOCK_BATCH : HR_BLOCK_END, .batch = got.batch};
    return HR_OK;
}

static hr_status identify(void *self, hr_buf *out, hr_error *err)
{
    return call(self, "identify", take_bytes, out, err, "()");
}

static const hr_source_ops source = {
    .version = HR_PLUGIN_VERSION,
    .name = "python",
    .options = options,
    .create = create,
    .destroy = destroy,
    .plan = plan_source,
    .open = open_reader,
    .next = next_block,
    .close = close_peer,
    .identify = identify,
};

/* ---- The sink ---- */

static hr_status create_sink(void **self, hr_context *context, const hr_options *given,
                             void *plugins, unsigned *traits, hr_error *err)
{
    HR_TRY(create(self, context, given, plugins, err));
    hr_status rc = call(*self, "traits", take_traits, traits, err, "()");
    if (rc != HR_OK)
        destroy(*self);
    return rc;
}

static hr_status begin(void *self, const hr_write *write, hr_buf *state, hr_error *err)
{
    return call(self, "begin", take_bytes, state, err, "(s)", write->run);
}

static hr_status take_flag(PyObject *result, void *flag, hr_error *err)
{
    (void)err;
    *(bool *)flag = result == Py_True;
    return HR_OK;
}

static bool declines(void *self, const hr_write *write)
{
    (void)write;
    bool flag = false;
    call(self, "declines", take_flag, &flag, &(hr_error){0}, "()");
    return flag;
}

static hr_status open_writer(void *self, const hr_write *write, hr_task *task, void **writer,
                             hr_error *err)
{
    return call(self, "open", take_peer, (void *)writer, err, "(y#sLsi)", BYTES(write->state),
                write->run, (long long)hr_task_index(task), hr_task_attempt(task),
                (int)write->repeatable);
}

/* These make arguments, for the format "O&". */

static PyObject *schema_capsule(void *type)
{
    hr_error err;
    struct ArrowSchema *schema;
    PyObject *capsule = hr_py_new_schema(&schema);
    if (!capsule || hr_type_export(type, schema, &err) == HR_OK)
        return capsule;
    Py_DECREF(capsule);
    return hr_py_raise(&err);
}

static PyObject *batch_capsules(void *batch)
{
    hr_error err;
    struct ArrowSchema *schema;
    struct ArrowArray *array;
    PyObject *pair = Py_BuildValue("NN", hr_py_new_schema(&schema), hr_py_new_array(&array));
    if (!pair || hr_batch_export(batch, schema, array, &err) == HR_OK)
        return pair;
    Py_DECREF(pair);
    return hr_py_raise(&err);
}

typedef struct receipt_span {
    const hr_bytes *items;
    size_t count;
} receipt_span;

static PyObject *receipt_list(void *span)
{
    const receipt_span *all = span;
    PyObject *list = PyList_New((Py_ssize_t)all->count);
    for (size_t i = 0; list && i < all->count; i++) {
        PyObject *receipt = PyBytes_FromStringAndSize(BYTES(all->items[i]));
        if (!receipt || PyList_SetItem(list, (Py_ssize_t)i, receipt) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static hr_status write_batch(void *writer, const hr_batch *batch, hr_error *err)
{
    return call(writer, "write", NULL, NULL, err, "(O&)", batch_capsules, batch);
}

static hr_status finish(void *writer, hr_buf *receipt, hr_error *err)
{
    return call(writer, "finish", take_bytes, receipt, err, "()");
}

static hr_status commit(void *self, const hr_write *write, const hr_bytes *receipts,
                        size_t n_receipts, const hr_type *type, hr_error *err)
{
    return call(self, "commit", NULL, NULL, err, "(y#O&O&)", BYTES(write->state), receipt_list,
                &(receipt_span){receipts, n_receipts}, schema_capsule, type);
}

static void abort_write(void *self, const hr_write *write)
{
    call(self, "abort", NULL, NULL, &(hr_error){0}, "(y#)", BYTES(write->state));
}

static const hr_sink_ops sink = {
    .version = HR_PLUGIN_VERSION,
    .name = "python",
    .options = options,
    .create = create_sink,
    .destroy = destroy,
    .begin = begin,
    .declines = declines,
    .open = open_writer,
    .write = write_batch,
    .finish = finish,
    .close = close_peer,
    .commit = commit,
    .abort = abort_write,
};

hr_status hr_py_register(hr_job *job, PyObject *plugins, hr_error *err)
{
    HR_TRY(hr_job_register_source(job, &source, plugins, err));
    return hr_job_register_sink(job, &sink, plugins, err);
}
