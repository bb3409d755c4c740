/* The tables of a source and a sink that pass each call to an object of _plugins.py. */
#include "peer.h"

static const hr_option options[] = {
    {.name = "plugin", .kind = HR_OPTION_INTEGER, .required = true},
    {.name = "location"}, /* a sink's, by which a resume finds its journal */
    {0},
};

/* ---- The source ---- */

static hr_status take_splits(PyObject *splits, void *plan, hr_error *err)
{
    for (Py_ssize_t i = 0; i < PyList_Size(splits); i++)
        HR_TRY(hr_plan_add(plan, hr_py_bytes_of(PyList_GetItem(splits, i)), -1, -1, err));
    return HR_OK;
}

static hr_status plan_source(void *self, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                             hr_error *err)
{
    HR_TRY(hr_py_invoke(self, "traits", hr_py_take_traits, traits, err, "()"));
    return hr_py_invoke(self, "plan", take_splits, plan, err, "(L)",
                        (long long)(scan->splits > 0 ? scan->splits : scan->parallelism));
}

static hr_status open_reader(void *self, const hr_scan *scan, hr_bytes split, void **reader,
                             hr_error *err)
{
    HR_TRY(hr_py_invoke(self, "open", hr_py_take_peer, (void *)reader, err, "(y#n)",
                        HR_PY_BYTES(split), (Py_ssize_t)scan->block_bytes));
    ((hr_py_peer *)*reader)->context = ((hr_py_peer *)self)->context;
    return HR_OK;
}

static hr_status next_block(void *reader, hr_block *out, hr_error *err)
{
    HR_TRY(hr_py_poll(reader, NULL, &out->batch, err));
    out->kind = out->batch ? HR_BLOCK_BATCH : HR_BLOCK_END;
    return HR_OK;
}

static hr_status identify(void *self, hr_buf *out, hr_error *err)
{
    return hr_py_invoke(self, "identify", hr_py_take_bytes, out, err, "()");
}

static const hr_source_ops source = {
    .version = HR_PLUGIN_VERSION,
    .name = "python",
    .options = options,
    .create = hr_py_create,
    .destroy = hr_py_destroy,
    .plan = plan_source,
    .open = open_reader,
    .next = next_block,
    .close = hr_py_close,
    .identify = identify,
};

/* ---- The sink ---- */

static hr_status create_sink(void **self, hr_context *context, const hr_options *given,
                             void *plugins, unsigned *traits, hr_error *err)
{
    HR_TRY(hr_py_create(self, context, given, plugins, err));
    hr_status rc = hr_py_invoke(*self, "traits", hr_py_take_traits, traits, err, "()");
    if (rc != HR_OK)
        hr_py_destroy(*self);
    return rc;
}

static hr_status begin(void *self, const hr_write *write, hr_buf *state, hr_error *err)
{
    return hr_py_invoke(self, "begin", hr_py_take_bytes, state, err, "(s)", write->run);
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
    hr_py_invoke(self, "declines", take_flag, &flag, &(hr_error){0}, "()");
    return flag;
}

static hr_status open_writer(void *self, const hr_write *write, hr_task *task, void **writer,
                             hr_error *err)
{
    return hr_py_invoke(self, "open", hr_py_take_peer, (void *)writer, err, "(y#sLsi)",
                        HR_PY_BYTES(write->state), write->run, (long long)hr_task_index(task),
                        hr_task_attempt(task), (int)write->repeatable);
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

typedef struct receipt_span {
    const hr_bytes *items;
    size_t count;
} receipt_span;

static PyObject *receipt_list(void *span)
{
    const receipt_span *all = span;
    PyObject *list = PyList_New((Py_ssize_t)all->count);
    for (size_t i = 0; list && i < all->count; i++) {
        PyObject *receipt = PyBytes_FromStringAndSize(HR_PY_BYTES(all->items[i]));
        if (!receipt || PyList_SetItem(list, (Py_ssize_t)i, receipt) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static hr_status write_batch(void *writer, const hr_batch *batch, hr_error *err)
{
    return hr_py_invoke(writer, "write", NULL, NULL, err, "(O&)", hr_py_batch_capsules, batch);
}

static hr_status finish(void *writer, hr_buf *receipt, hr_error *err)
{
    return hr_py_invoke(writer, "finish", hr_py_take_bytes, receipt, err, "()");
}

static hr_status commit(void *self, const hr_write *write, const hr_bytes *receipts,
                        size_t n_receipts, const hr_type *type, hr_error *err)
{
    return hr_py_invoke(self, "commit", NULL, NULL, err, "(y#O&O&)", HR_PY_BYTES(write->state),
                        receipt_list, &(receipt_span){receipts, n_receipts}, schema_capsule, type);
}

static void abort_write(void *self, const hr_write *write)
{
    hr_py_invoke(self, "abort", NULL, NULL, &(hr_error){0}, "(y#)", HR_PY_BYTES(write->state));
}

static const hr_sink_ops sink = {
    .version = HR_PLUGIN_VERSION,
    .name = "python",
    .options = options,
    .create = create_sink,
    .destroy = hr_py_destroy,
    .begin = begin,
    .declines = declines,
    .open = open_writer,
    .write = write_batch,
    .finish = finish,
    .close = hr_py_close,
    .commit = commit,
    .abort = abort_write,
};

hr_status hr_py_register(hr_job *job, PyObject *plugins, hr_error *err)
{
    HR_TRY(hr_job_register_source(job, &source, plugins, err));
    HR_TRY(hr_job_register_transform(job, &hr_py_transform, plugins, err));
    HR_TRY(hr_job_register_transform(job, &hr_py_class, plugins, err));
    return hr_job_register_sink(job, &sink, plugins, err);
}
