/* A root's provenance, from the values of chosen columns.
 *
 * Stores hold these hashes, so the bytes that stand for a value never change.
 * docs/feature-versions.md lists them. */
#include <math.h>

#include "base/calendar.h"
#include "codec/fit.h"
#include "column/decimal.h"
#include "connector/features/resolve.h"
#include "connector/features/resolve_columns.h"
#include "plugin/filter_value.h"
#include "plugin/options.h"

#define NANOSECOND_DIGITS 9

typedef struct speller {
    hr_versioning plan;
    const json_t *columns;
    hr_builder *output;
    hr_finder finder;
    hr_buf *out; /* the hasher's text */
} speller;

static void spell_bytes(hr_buf *out, uint8_t kind, hr_bytes bytes)
{
    hr_buf_byte(out, kind);
    hr_buf_put(out, &(uint64_t){bytes.size}, sizeof(uint64_t));
    hr_buf_put(out, bytes.data, bytes.size);
}

static void spell_number(hr_buf *out, const hr_value *value)
{
    char text[HR_DECIMAL_SIZE];
    hr_value number = *value;
    if (value->kind == HR_VALUE_FLOAT || value->kind == HR_VALUE_DOUBLE) {
        bool whole = fabs(value->real) < 0x1p63 && value->real == trunc(value->real);
        number = whole ? (hr_value){.kind = HR_VALUE_INT64, .integer = (int64_t)value->real}
                       : (hr_value){.kind = HR_VALUE_DOUBLE,
                                    .real = isnan(value->real) ? (double)NAN : value->real};
    }
    hr_bytes digits = hr_number_text(text, &number);
    if (memchr(digits.data, '.', digits.size) && !memchr(digits.data, 'e', digits.size) &&
        !memchr(digits.data, 'E', digits.size)) {
        while (digits.data[digits.size - 1] == '0')
            digits.size--;
        digits.size -= digits.data[digits.size - 1] == '.';
    }
    spell_bytes(out, 'd', digits);
}

static void spell_time(hr_buf *out, uint8_t kind, int64_t ticks, int scale)
{
    int64_t second = hr_power_of_ten[scale], part = (ticks % second + second) % second;
    int64_t both[] = {hr_floor_divide(ticks, second),
                      part * hr_power_of_ten[NANOSECOND_DIGITS - scale]};
    spell_bytes(out, kind, (hr_bytes){(const uint8_t *)both, sizeof both});
}

static hr_status spell(speller *self, hr_value value, hr_error *err);

/* Members are spelled as they come, and then put in order. `ends` has where each one ends. */
static hr_status spell_member(speller *self, hr_buf *ends, hr_value name, hr_value value,
                              hr_error *err)
{
    size_t start = self->out->size;
    HR_TRY(spell(self, name, err));
    size_t middle = self->out->size;
    HR_TRY(spell(self, value, err));
    HR_TRY(hr_buf_status(self->out, err));
    if (self->out->data[middle] == 'n')
        self->out->size = start;
    else
        hr_buf_put(ends, &self->out->size, sizeof(size_t));
    return HR_OK;
}

static int compare_members(const void *first, const void *second)
{
    const hr_bytes *a = first, *b = second;
    return memcmp(a->data, b->data, HR_MIN(a->size, b->size));
}

static hr_status order_members(hr_buf *out, size_t start, const hr_buf *ends, hr_error *err)
{
    size_t count = ends->size / sizeof(size_t), size = out->size - start;
    HR_TRY(hr_buf_status(ends, err));
    if (count < 2)
        return HR_OK;
    hr_bytes *members = malloc(count * sizeof *members + size);
    if (!members)
        return hr_no_memory(err);
    const uint8_t *copy = memcpy(members + count, out->data + start, size);
    for (size_t i = 0, at = 0; i < count; at += members[i++].size)
        members[i] = (hr_bytes){copy + at, ((const size_t *)ends->data)[i] - start - at};
    qsort(members, count, sizeof *members, compare_members);
    out->size = start;
    for (size_t i = 0; i < count; i++)
        hr_buf_put(out, members[i].data, members[i].size);
    free(members);
    return HR_OK;
}

static hr_value child_value(const hr_type *type, const struct ArrowArray *array, size_t child,
                            int64_t slot)
{
    hr_value value;
    hr_value_at(&value, type->children[child], array->children[child], slot);
    return value;
}

static hr_value text_value(hr_bytes text)
{
    return (hr_value){.kind = HR_VALUE_STRING, .bytes = text};
}

static hr_status spell_children(speller *self, hr_buf *ends, const hr_value *value, hr_error *err)
{
    const hr_type *type = value->type;
    const struct ArrowArray *array = value->array;
    for (size_t i = 0; value->kind == HR_VALUE_STRUCT && i < type->n_children; i++)
        HR_TRY(spell_member(self, ends, text_value(hr_text_bytes(type->children[i]->name)),
                            child_value(type, array, i, value->first), err));
    for (int64_t i = 0; value->kind != HR_VALUE_STRUCT && i < value->count; i++) {
        hr_value item = child_value(type, array, 0, value->first + i);
        HR_TRY(value->kind == HR_VALUE_LIST
                   ? spell(self, item, err)
                   : spell_member(self, ends, child_value(item.type, item.array, 0, item.first),
                                  child_value(item.type, item.array, 1, item.first), err));
    }
    return HR_OK;
}

/* A child goes back to text, so that one reader decides what {"$date": ...} and its kin are. */
static hr_status spell_json_child(speller *self, hr_buf *ends, const char *name,
                                  const json_t *child, hr_error *err)
{
    char *text = json_dumps(child, JSON_ENCODE_ANY | JSON_COMPACT);
    if (!text)
        return hr_no_memory(err);
    hr_value value = {.kind = HR_VALUE_JSON, .bytes = hr_text_bytes(text)};
    hr_status rc = name ? spell_member(self, ends, text_value(hr_text_bytes(name)), value, err)
                        : spell(self, value, err);
    free(text);
    return rc;
}

static hr_status spell_json_children(speller *self, hr_buf *ends, json_t *json, hr_error *err)
{
    const char *name;
    json_t *child;
    for (size_t i = 0; i < json_array_size(json); i++)
        HR_TRY(spell_json_child(self, ends, NULL, json_array_get(json, i), err));
    json_object_foreach (json, name, child)
        HR_TRY(spell_json_child(self, ends, name, child, err));
    return HR_OK;
}

static hr_status spell_nested(speller *self, const hr_value *value, hr_error *err)
{
    json_t *json = NULL;
    if (value->kind == HR_VALUE_JSON &&
        !(json = json_loadb((const char *)value->bytes.data, value->bytes.size, JSON_ALLOW_NUL,
                            NULL))) {
        spell_bytes(self->out, 'j', value->bytes); /* such as one with an integer past 64 bits */
        return HR_OK;
    }
    bool list = value->kind == HR_VALUE_LIST || json_is_array(json);
    hr_buf_byte(self->out, list ? '[' : '{');
    size_t start = self->out->size;
    hr_buf ends = {0};
    hr_status rc = json ? spell_json_children(self, &ends, json, err)
                        : spell_children(self, &ends, value, err);
    if (rc == HR_OK)
        rc = order_members(self->out, start, &ends, err);
    hr_buf_byte(self->out, list ? ']' : '}');
    hr_buf_free(&ends);
    json_decref(json);
    return rc;
}

static hr_status spell(speller *self, hr_value value, hr_error *err)
{
    hr_buf *out = self->out;
    if (value.kind == HR_VALUE_JSON)
        HR_TRY(hr_find(&self->finder, &value, NULL, 0, err));
    switch (value.kind) {
    case HR_VALUE_NULL: hr_buf_byte(out, 'n'); break;
    case HR_VALUE_BOOL: hr_buf_byte(out, value.integer ? 't' : 'f'); break;
    case HR_VALUE_STRING:
    case HR_VALUE_MISMARKED: spell_bytes(out, 's', value.bytes); break;
    case HR_VALUE_BINARY: spell_bytes(out, 'b', value.bytes); break;
    case HR_VALUE_LITERAL: spell_bytes(out, 'j', value.bytes); break;
    case HR_VALUE_BSON:
        hr_buf_byte(out, 'B');
        spell_bytes(out, value.subtype, value.bytes);
        break;
    case HR_VALUE_OBJECT_ID: spell_bytes(out, 'o', (hr_bytes){value.raw, HR_OBJECT_ID_SIZE}); break;
    case HR_VALUE_INTERVAL: spell_bytes(out, 'I', (hr_bytes){value.raw, sizeof value.raw}); break;
    case HR_VALUE_DATE: spell_time(out, 'T', value.integer * HR_SECONDS_PER_DAY, 0); break;
    case HR_VALUE_TIMESTAMP: spell_time(out, 'T', value.integer, value.scale); break;
    case HR_VALUE_TIME: spell_time(out, 'C', value.integer, value.scale); break;
    case HR_VALUE_DURATION: spell_time(out, 'P', value.integer, value.scale); break;
    case HR_VALUE_JSON:
    case HR_VALUE_STRUCT:
    case HR_VALUE_LIST:
    case HR_VALUE_MAP: return spell_nested(self, &value, err);
    default: spell_number(out, &value);
    }
    return HR_OK;
}

static const json_t *columns_of(const speller *self, size_t field)
{
    const char *key = hr_json_text(json_array_get(self->plan.fields, field), "key");
    return json_is_object(self->columns) ? json_object_get(self->columns, key) : self->columns;
}

static hr_status hash_field(speller *self, size_t field, const hr_batch *in, hr_error *err)
{
    const json_t *names = columns_of(self, field);
    for (size_t i = 0; hr_batch_rows(in) && i < json_array_size(names); i++)
        if (hr_type_find(in->type, hr_name_at(names, i), 0) < 0)
            return hr_fail(
                err, HR_USAGE,
                "the samples of %s have no column \"%.200s\" to hash; check its spelling",
                self->plan.key, hr_name_at(names, i));
    hr_batch *chosen;
    HR_TRY(hr_batch_named(&chosen, in, names, err));
    hr_status rc = HR_OK;
    for (uint32_t row = 0; rc == HR_OK && row < in->array.length; row++) {
        for (size_t i = 0; rc == HR_OK && i < chosen->type->n_children; i++)
            rc = spell(self, child_value(chosen->type, &chosen->array, i, row), err);
        hr_hashed hashed;
        hr_hasher_finish(&self->plan.hasher, &hashed);
        hr_build_text(self->output->children[0]->children[field], row, hr_hashed_bytes(&hashed));
    }
    hr_batch_free(chosen);
    return rc;
}

static hr_status apply_speller(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    speller *self = state;
    uint32_t rows = (uint32_t)hr_batch_rows(in);
    if (!hr_builder_seek(self->output->children[0], 0, rows))
        return hr_no_memory(err);
    self->output->children[0]->length = rows;
    for (size_t field = 0; field < self->plan.n_fields; field++)
        HR_TRY(hash_field(self, field, in, err));
    HR_TRY(hr_hasher_status(&self->plan.hasher, err));
    hr_batch *hashes, *out;
    HR_TRY(hr_build_finish(&hashes, self->output, rows, NULL, err));
    /* Any system columns are those of another feature. */
    hr_status rc = hr_batch_without(&out, in, hr_is_system_column, err);
    if (rc == HR_OK)
        rc = hr_batch_borrow_all(&out, hashes, err);
    hr_batch_free(hashes);
    return rc == HR_OK ? hr_step_emit(step, out, err) : rc;
}

static hr_status set_up(speller *self, const hr_options *options, hr_error *err)
{
    HR_TRY(hr_versioning_read(&self->plan, hr_option_json(options, "plan"), err));
    self->out = &self->plan.hasher.text;
    self->columns = hr_option_json(options, "columns");
    bool good = json_object_size(self->columns) <= self->plan.n_fields;
    for (size_t i = 0; i < self->plan.n_fields; i++)
        good = good && json_array_size(columns_of(self, i)) &&
               hr_names_are_distinct(columns_of(self, i));
    if (!good)
        return hr_fail(err, HR_USAGE,
                       "the feature %s: the columns to hash must be one list, or a list for each "
                       "of its fields and no others",
                       self->plan.key);
    return hr_build_start(&self->output,
                          hr_type_add(hr_type_new("", "+s"),
                                      hr_by_field_type(HR_PROVENANCE_BY_FIELD, self->plan.members)),
                          err);
}

static void close_speller(void *state)
{
    speller *self = state;
    hr_versioning_clear(&self->plan);
    hr_builder_free(self->output);
    hr_finder_free(&self->finder);
    free(self);
}

static hr_status open_speller(void *options, hr_step *step, void **state, hr_error *err)
{
    (void)step;
    speller *self = *state = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    hr_status rc = set_up(self, options, err);
    if (rc != HR_OK)
        close_speller(self);
    return rc;
}

const hr_transform_ops hr_provenance_from_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "provenance_from",
    .options = (const hr_option[]){{.name = "plan", .kind = HR_OPTION_JSON, .required = true},
                                   {.name = "columns",
                                    .kind = HR_OPTION_JSON,
                                    .required = true,
                                    .help = "a list, or one for each field"},
                                   {0}},
    .create = hr_keep_options,
    .open = open_speller,
    .apply = apply_speller,
    .close = close_speller,
};
