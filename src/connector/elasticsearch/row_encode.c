/* A row's fields as plain JSON, each in the form that its mapping takes. */
#include "connector/elasticsearch/row.h"

#include <math.h>

#define MILLISECONDS_PER_DAY ((int64_t)1000 * HR_SECONDS_PER_DAY)

static hr_status dates_of(hr_search_row *self, const hr_search_field *field, hr_search_dates **out,
                          hr_error *err)
{
    for (size_t i = 0; i < self->n_formats; i++) {
        *out = self->formats[i].dates;
        if (self->formats[i].field == field)
            return HR_OK;
    }
    const char *format = hr_search_field_format(field, NULL);
    struct hr_search_format *added = HR_PUSH(self->formats, self->n_formats);
    bool own = format && !hr_starts_with(format, "strict_date_optional_time");
    if (!added || (own && !(added->dates = hr_search_dates_new(format))))
        return hr_no_memory(err);
    added->field = field;
    *out = added->dates;
    return HR_OK;
}

static hr_status put_time(hr_search_row *self, const hr_value *value, const hr_search_field *field,
                          hr_error *err)
{
    hr_search_dates *dates = NULL;
    if (field && field->kind == HR_SEARCH_DATE)
        HR_TRY(dates_of(self, field, &dates, err));
    if (!dates)
        return hr_write_json_scalar(&self->writer, value, err);
    bool day = value->kind == HR_VALUE_DATE;
    if (hr_search_dates_print(dates, day ? value->integer * MILLISECONDS_PER_DAY : value->integer,
                              day ? 3 : value->scale, &self->document))
        return HR_OK;
    return hr_fail(err, HR_DATA, "the mapping's format \"%s\" cannot say this time exactly",
                   hr_search_field_format(field, NULL));
}

static const hr_search_field *child_of(const hr_search_field *field, hr_bytes name)
{
    return field && field->n_fields ? hr_search_field_child(field, name) : NULL;
}

/* No server takes a point as {"lat", "lon", "z"}, so the one just written, from `start`, becomes
 * [lon, lat, z], or loses a z that is null. */
static void settle_point(hr_search_row *self, const hr_search_field *field, size_t start)
{
    hr_buf *out = &self->document;
    if (!field || field->kind != HR_SEARCH_POINT || out->failed ||
        !memmem(out->data + start, out->size - start, "\"z\":", strlen("\"z\":")))
        return;
    json_t *point = json_loadb((const char *)out->data + start, out->size - start, 0, NULL);
    const json_t *z = json_object_get(point, "z");
    const json_t *parts[] = {json_object_get(point, "lon"), json_object_get(point, "lat"), z};
    if (json_object_size(point) == HR_COUNT(parts) && json_is_number(parts[0]) &&
        json_is_number(parts[1]) && (json_is_null(z) || json_is_number(z))) {
        static const char *const leads[][3] = {{"{\"lon\":", ",\"lat\":"}, {"[", ",", ","}};
        bool high = json_is_number(z);
        out->size = start;
        for (size_t i = 0; i < (high ? 3 : 2); i++) {
            char text[HR_NUMBER_SIZE];
            hr_buf_text(out, leads[high][i]);
            hr_buf_put(out, text, hr_print_double(text, json_number_value(parts[i])));
        }
        hr_buf_byte(out, high ? ']' : '}');
    }
    json_decref(point);
}

static hr_status put_value(hr_search_row *self, const hr_value *value, const hr_search_field *field,
                           hr_error *err);

static hr_status in_field(hr_status rc, hr_bytes name, hr_error *err)
{
    return HR_UNLIKELY(rc == HR_DATA)
               ? hr_error_at(err, "field \"%.*s\"", (int)name.size, name.data)
               : rc;
}

/* Looks the field up only for the values that depend on it. */
HR_INLINE hr_status put_member(hr_search_row *self, const char *name, const hr_value *value,
                               const hr_search_field *object, hr_error *err)
{
    bool depends = value->kind >= HR_VALUE_TIMESTAMP;
    hr_status rc =
        put_value(self, value, depends ? child_of(object, hr_text_bytes(name)) : NULL, err);
    return HR_LIKELY(rc == HR_OK) ? rc : in_field(rc, hr_text_bytes(name), err);
}

/* The text is our own, so it has no white space. What the server does not parse stays Extended
 * JSON, and so keeps its types. */
static hr_at put_json(hr_search_row *self, hr_lexer *lexer, hr_at at, const hr_search_field *field,
                      bool top)
{
    hr_buf *out = &self->document;
    if (!top && field && field->kind == HR_SEARCH_JSON) {
        hr_at end = hr_json_transcode(lexer, at, NULL, 1);
        hr_buf_put(out, at, end ? (size_t)(end - at) : 0);
        return end;
    }
    hr_value value;
    hr_at end = *at == '{' && !top ? hr_json_wrapper(lexer, at, &value) : NULL;
    if (end || (*at != '{' && *at != '[')) {
        end = end ? end : hr_json_scalar(lexer, at, &value);
        return end && put_value(self, &value, field, lexer->err) == HR_OK ? end : NULL;
    }
    bool array = *at++ == '[';
    size_t start = hr_write_open(&self->writer, array);
    for (uint32_t index = 0; at && *at != (array ? ']' : '}'); index++) {
        at += *at == ',';
        hr_bytes name;
        if (array) {
            hr_write_index(&self->writer, index);
            at = put_json(self, lexer, at, field, false);
        } else if (!(at = hr_json_key(lexer, at, &name))) {
            break;
        } else if (top && hr_search_role_of(self->sink, name) != HR_SEARCH_ROLE_FIELD) {
            at = hr_json_transcode(lexer, at, NULL, 1);
        } else {
            hr_write_key(&self->writer, name, lexer->err);
            at = put_json(self, lexer, at, child_of(field, name), false);
        }
    }
    hr_write_close(&self->writer, array, start);
    if (!array)
        settle_point(self, field, start);
    return at ? at + 1 : NULL;
}

static hr_status put_any(hr_search_row *self, const hr_value *value, const hr_search_field *field,
                         hr_error *err)
{
    hr_lexer lexer;
    HR_TRY(hr_search_row_spell(self, value, &lexer, err));
    hr_at end = put_json(self, &lexer, self->json.data, field, false);
    hr_lexer_free(&lexer);
    return end ? HR_OK : err->status;
}

static hr_status put_struct(hr_search_row *self, const hr_value *value,
                            const hr_search_field *field, hr_error *err)
{
    size_t start = hr_write_open(&self->writer, false);
    for (size_t i = 0; i < value->type->n_children; i++) {
        const hr_type *child = value->type->children[i];
        hr_value member;
        hr_value_at(&member, child, value->array->children[i], value->first);
        if (member.kind == HR_VALUE_NULL && self->omit_nulls)
            continue;
        HR_TRY(hr_write_key(&self->writer, hr_text_bytes(child->name), err));
        HR_TRY(put_member(self, child->name, &member, field, err));
    }
    hr_write_close(&self->writer, false, start);
    settle_point(self, field, start);
    return HR_OK;
}

/* The short way for a vector. It stops at the first item that is whole or not finite, which needs
 * more than its digits, and returns its place. */
static int64_t put_fractions(hr_buf *out, const hr_value *list, int64_t from)
{
    const hr_type *type = list->type->children[0];
    const struct ArrowArray *items = list->array->children[0];
    if (type->kind != HR_KIND_FLOAT || type->width < 4 || (items->null_count && items->buffers[0]))
        return from;
    for (; from < list->count && hr_buf_reserve(out, 1 + HR_NUMBER_SIZE); from++) {
        int64_t slot = items->offset + list->first + from;
        double real = type->width == 8 ? hr_load_f64((const double *)items->buffers[1] + slot)
                                       : (double)((const float *)items->buffers[1])[slot];
        if (!(fabs(real) < 0x1p52) || real == (double)(int64_t)real)
            break;
        if (from)
            out->data[out->size++] = ',';
        char *to = (char *)out->data + out->size;
        out->size += type->width == 8 ? hr_print_double(to, real) : hr_print_float(to, (float)real);
    }
    return from;
}

static hr_status put_list(hr_search_row *self, const hr_value *value, const hr_search_field *field,
                          hr_error *err)
{
    hr_buf_byte(&self->document, '[');
    for (int64_t i = 0; (i = put_fractions(&self->document, value, i)) < value->count; i++) {
        hr_value item;
        hr_value_at(&item, value->type->children[0], value->array->children[0], value->first + i);
        if (i)
            hr_buf_byte(&self->document, ',');
        HR_TRY(put_value(self, &item, field, err));
    }
    hr_buf_byte(&self->document, ']');
    return HR_OK;
}

static hr_status put_value(hr_search_row *self, const hr_value *value, const hr_search_field *field,
                           hr_error *err)
{
    switch (value->kind) {
    case HR_VALUE_STRUCT: return put_struct(self, value, field, err);
    case HR_VALUE_LIST: return put_list(self, value, field, err);
    case HR_VALUE_MAP:
    case HR_VALUE_JSON: return put_any(self, value, field, err);
    case HR_VALUE_DATE:
    case HR_VALUE_TIMESTAMP: return put_time(self, value, field, err);
    case HR_VALUE_MISMARKED: return hr_write_value(&self->writer, value, err);
    case HR_VALUE_FLOAT:
    case HR_VALUE_DOUBLE:
        if (HR_LIKELY(isfinite(value->real)))
            break;
        if (!self->nan_as_null)
            return hr_fail(err, HR_DATA,
                           "the server has no NaN or infinity (nan_as_null writes them as null)");
        self->nulled++;
        hr_buf_text(&self->document, "null");
        return HR_OK;
    default: break;
    }
    return hr_write_json_scalar(&self->writer, value, err);
}

hr_status hr_search_row_encode(hr_search_row *self, const hr_search_mapping *mapping, hr_error *err)
{
    hr_buf *out = self->writer.out = &self->document;
    out->size = 0;
    if (!self->columns) {
        hr_lexer lexer = {.end = self->whole.data + self->whole.size + 1, .err = err};
        hr_at end = put_json(self, &lexer, self->whole.data, mapping, true);
        hr_lexer_free(&lexer);
        return end ? hr_buf_status(out, err) : err->status;
    }
    hr_buf_byte(out, '{');
    for (size_t i = 0; i < self->n_columns; i++) {
        const struct hr_search_column *column = &self->columns[i];
        const hr_type *type = self->batch->type->children[i];
        if (column->role != HR_SEARCH_ROLE_FIELD)
            continue;
        hr_value value;
        hr_value_at(&value, type, self->batch->array.children[i], self->row);
        if (value.kind == HR_VALUE_NULL && self->omit_nulls)
            continue;
        if (out->size > 1)
            hr_buf_byte(out, ',');
        hr_buf_put(out, self->keys.data + column->name, column->name_end - column->name);
        HR_TRY(put_member(self, type->name, &value, mapping, err));
    }
    hr_buf_byte(out, '}');
    return hr_buf_status(out, err);
}
