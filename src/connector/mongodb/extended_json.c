/* libbson's parser takes the query operators $type and $regex for values of an older dialect. So
 * Jansson parses the text, and libbson gets only the objects that stand for a typed value. */
#include "connector/mongodb/extended_json.h"

#include "plugin/options.h"

static bool is_typed_value(const json_t *object)
{
    static const char *const wrappers[] = {
        "$oid",    "$date", "$numberInt", "$numberLong", "$numberDouble",      "$numberDecimal",
        "$binary", "$uuid", "$timestamp", "$minKey",     "$regularExpression", "$maxKey",
        "$symbol", "$code", "$dbPointer", "$undefined"};
    for (size_t i = 0; i < HR_COUNT(wrappers); i++)
        if (json_object_get(object, wrappers[i]))
            return true;
    return false;
}

static hr_status append_by_libbson(bson_t *out, const char *key, json_t *value, hr_error *err)
{
    hr_buf text = {0};
    hr_status rc = hr_json_dump_new(&text, json_pack("{sO}", key, value), err);
    bson_error_t error;
    bson_t *parsed = rc == HR_OK ? bson_new_from_json(text.data, (ssize_t)text.size, &error) : NULL;
    if (parsed)
        bson_concat(out, parsed);
    else if (rc == HR_OK)
        rc = hr_fail(err, HR_USAGE, "%s", error.message);
    bson_destroy(parsed);
    hr_buf_free(&text);
    return rc;
}

static hr_status append_members(bson_t *out, json_t *container, hr_error *err);

static hr_status append_value(bson_t *out, const char *key, json_t *value, hr_error *err)
{
    json_int_t integer = json_integer_value(value);
    switch (json_typeof(value)) {
    case JSON_NULL: BSON_APPEND_NULL(out, key); return HR_OK;
    case JSON_TRUE:
    case JSON_FALSE: BSON_APPEND_BOOL(out, key, json_is_true(value)); return HR_OK;
    case JSON_REAL: BSON_APPEND_DOUBLE(out, key, json_real_value(value)); return HR_OK;
    case JSON_INTEGER:
        if (integer >= INT32_MIN && integer <= INT32_MAX)
            BSON_APPEND_INT32(out, key, (int32_t)integer);
        else
            BSON_APPEND_INT64(out, key, integer);
        return HR_OK;
    case JSON_STRING:
        bson_append_utf8(out, key, -1, json_string_value(value), (int)json_string_length(value));
        return HR_OK;
    default: break;
    }
    if (is_typed_value(value))
        return append_by_libbson(out, key, value, err);
    bson_t members = BSON_INITIALIZER;
    hr_status rc = append_members(&members, value, err);
    if (json_is_array(value))
        BSON_APPEND_ARRAY(out, key, &members);
    else
        BSON_APPEND_DOCUMENT(out, key, &members);
    bson_destroy(&members);
    return rc;
}

static hr_status append_members(bson_t *out, json_t *container, hr_error *err)
{
    const char *key;
    json_t *member;
    size_t index;
    json_object_foreach (container, key, member)
        HR_TRY(append_value(out, key, member, err));
    json_array_foreach (container, index, member) {
        char digits[16];
        bson_uint32_to_string((uint32_t)index, &key, digits, sizeof digits);
        HR_TRY(append_value(out, key, member, err));
    }
    return HR_OK;
}

static hr_status convert(bson_t *out, json_t *given, json_type type, hr_error *err)
{
    json_error_t error;
    json_t *tree =
        json_is_string(given)
            ? json_loads(json_string_value(given),
                         JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error)
            : json_incref(given);
    if (!tree)
        return hr_fail(err, HR_USAGE, "not valid JSON at line %d, column %d: %s", error.line,
                       error.column, error.text);
    hr_status rc = json_typeof(tree) == type ? append_members(out, tree, err)
                                             : hr_fail(err, HR_USAGE, "must be %s",
                                                       type == JSON_ARRAY ? "a list" : "an object");
    json_decref(tree);
    return rc;
}

hr_status hr_mongo_option_bson(bson_t **out, const hr_options *options, const char *name,
                               json_type type, hr_error *err)
{
    json_t *given = (json_t *)hr_option_json(options, name);
    *out = given ? bson_new() : NULL;
    if (!given || convert(*out, given, type, err) == HR_OK)
        return HR_OK;
    bson_destroy(*out);
    *out = NULL;
    return hr_error_at(err, "the option \"%s\"", name);
}
