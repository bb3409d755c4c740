#include "peer.h"

#include <stdarg.h>

#include "base/json.h"
#include "plugin/context.h"

hr_status hr_py_invoke(const hr_py_peer *on, const char *name, hr_py_take_fn *take, void *out,
                       hr_error *err, const char *format, ...)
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

hr_status hr_py_take_peer(PyObject *result, void *out, hr_error *err)
{
    hr_py_peer *made = *(void **)out = malloc(sizeof *made);
    if (!made)
        return hr_no_memory(err);
    *made = (hr_py_peer){.object = Py_NewRef(result)};
    return HR_OK;
}

hr_bytes hr_py_bytes_of(PyObject *object)
{
    const char *data = PyBytes_AsString(object);
    return (hr_bytes){(const uint8_t *)data, data ? (size_t)PyBytes_Size(object) : 0};
}

hr_status hr_py_take_bytes(PyObject *result, void *buf, hr_error *err)
{
    hr_bytes bytes = hr_py_bytes_of(result);
    hr_buf_append(buf, bytes.data, bytes.size);
    return hr_buf_status(buf, err);
}

hr_status hr_py_take_traits(PyObject *names, void *traits, hr_error *err)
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
        {"sequential", HR_TRANSFORM_SEQUENTIAL},
        {"shares", HR_TRANSFORM_SHARES},
        {"by_folder", HR_TRANSFORM_BY_FOLDER},
    };
    (void)err;
    for (Py_ssize_t i = 0; i < PyList_Size(names); i++)
        for (size_t k = 0; k < HR_COUNT(known); k++)
            if (PyUnicode_CompareWithASCIIString(PyList_GetItem(names, i), known[k].name) == 0)
                *(unsigned *)traits |= known[k].bit;
    return HR_OK;
}

hr_status hr_py_create(void **self, hr_context *context, const hr_options *given, void *plugins,
                       hr_error *err)
{
    HR_TRY(hr_py_invoke(&(hr_py_peer){.object = plugins}, "__getitem__", hr_py_take_peer,
                        (void *)self, err, "(L)", (long long)hr_option_integer(given, "plugin")));
    ((hr_py_peer *)*self)->context = context;
    return HR_OK;
}

void hr_py_destroy(void *self)
{
    hr_py_visit visit;
    if (hr_py_enter(&visit)) {
        Py_DECREF(((hr_py_peer *)self)->object);
        hr_py_leave(&visit);
    }
    free(self);
}

void hr_py_close(void *self)
{
    hr_py_invoke(self, "close", NULL, NULL, &(hr_error){0}, "()");
    hr_py_destroy(self);
}

PyObject *hr_py_batch_capsules(void *batch)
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

typedef struct answer {
    hr_batch *batch;
    bool ended;
    hr_step *step;
} answer;

static hr_status take_statistics(PyObject *text, hr_step *step, hr_error *err)
{
    const char *json = PyUnicode_AsUTF8AndSize(text, NULL);
    if (!json)
        return HR_CALLBACK;
    json_t *counters;
    HR_TRY(hr_json_load(&counters, hr_text_bytes(json), "the transform's statistics", err));
    hr_count_all(step->counters, counters);
    json_decref(counters);
    return HR_OK;
}

static hr_status take_answer(PyObject *result, void *out, hr_error *err)
{
    answer *got = out;
    got->ended = result == Py_True;
    if (PyBool_Check(result))
        return HR_OK;
    if (got->step && result == Py_None)
        return hr_step_end_table(got->step, err);
    if (got->step && PyUnicode_Check(result))
        return take_statistics(result, got->step, err);
    struct ArrowSchema *schema = hr_py_schema(PyTuple_GetItem(result, 0));
    struct ArrowArray *array = schema ? hr_py_array(PyTuple_GetItem(result, 1)) : NULL;
    return array ? hr_batch_import(&got->batch, schema, array, err) : HR_CALLBACK;
}

hr_status hr_py_poll(const hr_py_peer *on, hr_step *step, hr_batch **out, hr_error *err)
{
    answer got = {.step = step};
    while (!got.batch && !got.ended) {
        HR_TRY(hr_check_cancel(on->context, err));
        HR_TRY(hr_py_invoke(on, "poll", take_answer, &got, err, "()"));
    }
    *out = got.batch;
    return HR_OK;
}
