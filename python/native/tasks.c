/* A job in pieces. After their own arguments, these take and give what those of jobs.c do. */
#include "native.h"

static const char held_name[] = "headrace.job";

typedef struct piece {
    hr_bytes order;
    int64_t index;
    hr_buf answer;
    struct ArrowArrayStream *rows;
} piece;

static bool borrow_bytes(hr_bytes *out, PyObject *bytes)
{
    char *data;
    Py_ssize_t size;
    if (!bytes || PyBytes_AsStringAndSize(bytes, &data, &size) < 0)
        return false;
    *out = (hr_bytes){(uint8_t *)data, (size_t)size};
    return true;
}

static PyObject *take_bytes(hr_buf *buf)
{
    PyObject *bytes = NULL;
    if (!PyErr_Occurred())
        bytes = buf->failed ? PyErr_NoMemory()
                            : PyBytes_FromStringAndSize((char *)buf->data, (Py_ssize_t)buf->size);
    hr_buf_free(buf);
    return bytes;
}

/* The first of the `own` arguments is the order. */
static PyObject *perform_piece(PyObject *args, Py_ssize_t own, hr_py_action *action, piece *work,
                               void (*after)(hr_job *))
{
    if (PyErr_Occurred() || !borrow_bytes(&work->order, PyTuple_GetItem(args, 0)))
        return NULL;
    PyObject *rest = PyTuple_GetSlice(args, own, PyTuple_Size(args));
    PyObject *summary = rest ? hr_py_perform(rest, action, work, after) : NULL;
    Py_XDECREF(rest);
    return summary;
}

/* The capsule's context is the job, until `commit` or `abort` takes it. */
static hr_job *take_job(PyObject *held)
{
    hr_job *job = PyCapsule_GetPointer(held, held_name) ? PyCapsule_GetContext(held) : NULL;
    if (job)
        PyCapsule_SetContext(held, NULL);
    return job;
}

static void destroy_held(PyObject *held)
{
    hr_py_free_job(take_job(held));
}

/* As hr_py_perform, but the job lives on in the capsule *held. */
static PyObject *perform_and_hold(PyObject **held, PyObject *args, hr_py_action *action, void *out)
{
    PyObject *runner;
    hr_job *job = PyErr_Occurred() ? NULL : hr_py_open_job(args, &runner);
    PyObject *summary = job ? hr_py_call(job, runner, action, out) : NULL;
    *held = summary ? PyCapsule_New(job, held_name, destroy_held) : NULL;
    if (*held)
        PyCapsule_SetContext(*held, job);
    else
        hr_py_free_job(job);
    return summary;
}

static hr_status do_export(hr_job *job, void *out, hr_error *err)
{
    return hr_job_export(job, out, err);
}

static PyObject *export_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    hr_buf json = {0};
    PyObject *summary = hr_py_perform(args, do_export, &json, NULL);
    return Py_BuildValue("NN", take_bytes(&json), summary);
}

static hr_status do_expand(hr_job *job, void *out, hr_error *err)
{
    return hr_job_expand(job, out, err);
}

static PyObject *expand_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    hr_buf json = {0};
    PyObject *summary = hr_py_perform(args, do_expand, &json, NULL);
    return Py_BuildValue("NN", take_bytes(&json), summary);
}

static hr_status do_explain(hr_job *job, void *out, hr_error *err)
{
    return hr_job_explain(job, out, err);
}

static PyObject *explain_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    hr_buf text = {0};
    PyObject *summary = hr_py_perform(args, do_explain, &text, NULL);
    PyObject *result =
        summary ? PyUnicode_DecodeUTF8((char *)text.data, (Py_ssize_t)text.size, "replace") : NULL;
    hr_buf_free(&text);
    return Py_BuildValue("NN", result, summary);
}

typedef struct planned {
    struct ArrowSchema *schema;
    struct planned_task {
        hr_buf order;
        int64_t bytes;
    } *tasks;
    size_t n_tasks;
} planned;

static hr_status do_plan(hr_job *job, void *out, hr_error *err)
{
    planned *plan = out;
    size_t count;
    HR_TRY(hr_job_plan(job, &count, err));
    if (!(plan->tasks = calloc(count + 1, sizeof *plan->tasks)))
        return hr_no_memory(err);
    plan->n_tasks = count;
    for (size_t i = 0; i < count; i++)
        HR_TRY(hr_job_task(job, i, &plan->tasks[i].order, &plan->tasks[i].bytes, err));
    return hr_type_export(hr_job_planned_schema(job), plan->schema, err);
}

static PyObject *plan_job(PyObject *Py_UNUSED(module), PyObject *args)
{
    planned plan = {0};
    PyObject *schema = hr_py_new_schema(&plan.schema);
    PyObject *held, *summary = perform_and_hold(&held, args, do_plan, &plan);
    PyObject *tasks = summary ? PyList_New(0) : NULL;
    for (struct planned_task *at = plan.tasks; at && at < plan.tasks + plan.n_tasks; at++) {
        PyObject *task = Py_BuildValue("NL", take_bytes(&at->order), (long long)at->bytes);
        if (!task || !tasks || PyList_Append(tasks, task) < 0)
            Py_CLEAR(tasks);
        Py_XDECREF(task);
    }
    free(plan.tasks);
    return Py_BuildValue("(NNN)N", held, schema, tasks, summary);
}

static hr_status do_read_task(hr_job *job, void *out, hr_error *err)
{
    piece *work = out;
    return hr_job_read_task(job, work->order, work->rows, err);
}

static PyObject *read_task(PyObject *Py_UNUSED(module), PyObject *args)
{
    piece work = {0};
    PyObject *rows = hr_py_new_stream(&work.rows);
    PyObject *summary = perform_piece(args, 1, do_read_task, &work, hr_py_watch_interrupts);
    return Py_BuildValue("NN", rows, summary);
}

static hr_status do_run_task(hr_job *job, void *out, hr_error *err)
{
    piece *work = out;
    return hr_job_run_task(job, work->order, &work->answer, work->rows, err);
}

static bool add_parcels(hr_job *job, PyObject *parcels)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(parcels); i++) {
        hr_error err;
        Py_buffer view;
        if (PyObject_GetBuffer(PyTuple_GetItem(parcels, i), &view, PyBUF_SIMPLE) < 0)
            return false;
        hr_status rc = hr_job_add_parcel(job, (hr_bytes){view.buf, (size_t)view.len}, &err);
        PyBuffer_Release(&view);
        if (rc != HR_OK)
            hr_py_raise(&err);
        if (rc != HR_OK)
            return false;
    }
    return true;
}

static PyObject *parcels_left(const hr_job *job, Py_ssize_t count)
{
    PyObject *left = PyList_New(count);
    for (Py_ssize_t i = 0; left && i < count; i++) {
        hr_bytes parcel = hr_job_parcel(job, (size_t)i);
        PyObject *bytes = PyBytes_FromStringAndSize((char *)parcel.data, (Py_ssize_t)parcel.size);
        if (!bytes || PyList_SetItem(left, i, bytes) < 0)
            Py_CLEAR(left);
    }
    return left;
}

/* Takes the task, its parcels, how many it leaves, and the usual arguments as one tuple. */
static PyObject *run_task(PyObject *Py_UNUSED(module), PyObject *args)
{
    piece work = {0};
    Py_ssize_t leaves;
    PyObject *task, *parcels, *call, *runner;
    if (!PyArg_ParseTuple(args, "OO!nO!", &task, &PyTuple_Type, &parcels, &leaves, &PyTuple_Type,
                          &call) ||
        !borrow_bytes(&work.order, task))
        return NULL;
    PyObject *rows = hr_py_new_stream(&work.rows);
    hr_job *job = rows ? hr_py_open_job(call, &runner) : NULL;
    PyObject *summary =
        job && add_parcels(job, parcels) ? hr_py_call(job, runner, do_run_task, &work) : NULL;
    PyObject *left = summary ? parcels_left(job, leaves) : NULL;
    hr_py_free_job(job);
    PyObject *result = Py_BuildValue("(NON)N", take_bytes(&work.answer),
                                     summary && work.rows->release ? rows : Py_None, left, summary);
    Py_XDECREF(rows);
    return result;
}

static hr_status do_write(hr_job *job, void *out, hr_error *err)
{
    piece *work = out;
    return hr_job_write(job, work->order, work->index, &work->answer, err);
}

static PyObject *write_task(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *index = PyTuple_GetItem(args, 1);
    piece work = {.index = index ? PyLong_AsLongLong(index) : 0};
    PyObject *summary = perform_piece(args, 2, do_write, &work, NULL);
    return Py_BuildValue("NN", take_bytes(&work.answer), summary);
}

static hr_status do_begin(hr_job *job, void *out, hr_error *err)
{
    return hr_job_begin(job, out, err);
}

static PyObject *begin(PyObject *Py_UNUSED(module), PyObject *args)
{
    hr_buf order = {0};
    PyObject *write, *summary = perform_and_hold(&write, args, do_begin, &order);
    return Py_BuildValue("(NN)N", write, take_bytes(&order), summary);
}

typedef struct receipts {
    hr_bytes *items;
    size_t count;
} receipts;

static hr_status do_commit(hr_job *job, void *out, hr_error *err)
{
    const receipts *all = out;
    return hr_job_commit(job, all->items, all->count, err);
}

static PyObject *commit(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *write, *given, *summary = NULL;
    if (!PyArg_ParseTuple(args, "OO!", &write, &PyTuple_Type, &given))
        return NULL;
    hr_job *job = take_job(write);
    if (!job)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_ValueError, "the write is over");
    receipts all = {.count = (size_t)PyTuple_Size(given)};
    if (!(all.items = calloc(all.count + 1, sizeof *all.items))) {
        PyErr_NoMemory();
        goto cleanup;
    }
    for (size_t i = 0; i < all.count; i++)
        if (!borrow_bytes(&all.items[i], PyTuple_GetItem(given, (Py_ssize_t)i)))
            goto cleanup;
    summary = hr_py_call(job, Py_None, do_commit, &all);
cleanup:
    free(all.items);
    hr_py_free_job(job);
    return summary;
}

static PyObject *abort_write(PyObject *Py_UNUSED(module), PyObject *write)
{
    destroy_held(write);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

PyMethodDef hr_py_task_functions[] = {
    {.ml_name = "expand", .ml_meth = expand_job, .ml_flags = METH_VARARGS},
    {.ml_name = "export", .ml_meth = export_job, .ml_flags = METH_VARARGS},
    {.ml_name = "explain", .ml_meth = explain_job, .ml_flags = METH_VARARGS},
    {.ml_name = "plan", .ml_meth = plan_job, .ml_flags = METH_VARARGS},
    {.ml_name = "read_task", .ml_meth = read_task, .ml_flags = METH_VARARGS},
    {.ml_name = "run_task", .ml_meth = run_task, .ml_flags = METH_VARARGS},
    {.ml_name = "write_task", .ml_meth = write_task, .ml_flags = METH_VARARGS},
    {.ml_name = "begin", .ml_meth = begin, .ml_flags = METH_VARARGS},
    {.ml_name = "commit", .ml_meth = commit, .ml_flags = METH_VARARGS},
    {.ml_name = "abort", .ml_meth = abort_write, .ml_flags = METH_O},
    {0},
};
