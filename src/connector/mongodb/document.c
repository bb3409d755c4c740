#include "connector/mongodb/document.h"

bson_value_t hr_doc_value(const bson_t *document, const char *path)
{
    bson_iter_t top, found;
    if (bson_iter_init(&top, document) && bson_iter_find_descendant(&top, path, &found))
        return *bson_iter_value(&found);
    return (bson_value_t){0};
}

const char *hr_doc_text(const bson_t *document, const char *path)
{
    bson_value_t found = hr_doc_value(document, path);
    return found.value_type == BSON_TYPE_UTF8 ? found.value.v_utf8.str : NULL;
}

int64_t hr_doc_integer(const bson_t *document, const char *path, int64_t fallback)
{
    bson_value_t found = hr_doc_value(document, path);
    switch (found.value_type) {
    case BSON_TYPE_BOOL: return found.value.v_bool;
    case BSON_TYPE_INT32: return found.value.v_int32;
    case BSON_TYPE_INT64: return found.value.v_int64;
    case BSON_TYPE_DOUBLE:
        return found.value.v_double > -0x1p63 && found.value.v_double < 0x1p63
                   ? (int64_t)found.value.v_double
                   : fallback;
    default: return fallback;
    }
}

bool hr_doc_view(const bson_value_t *value, bson_t *out)
{
    if ((value->value_type == BSON_TYPE_DOCUMENT || value->value_type == BSON_TYPE_ARRAY) &&
        bson_init_static(out, value->value.v_doc.data, value->value.v_doc.data_len))
        return true;
    bson_init(out);
    return false;
}

bool hr_doc_child(const bson_t *document, const char *path, bson_t *out)
{
    bson_value_t found = hr_doc_value(document, path);
    return hr_doc_view(&found, out);
}

bool hr_doc_mentions(const bson_t *document, const char *word)
{
    return memmem(bson_get_data(document), document->len, word, strlen(word)) != NULL;
}

void hr_doc_put(bson_t *document, const char *key, bson_value_t value)
{
    if (hr_doc_present(value))
        BSON_APPEND_VALUE(document, key, &value);
}

void hr_doc_push(bson_t *array, bson_t *item)
{
    char digits[16];
    const char *key;
    bson_uint32_to_string(bson_count_keys(array), &key, digits, sizeof digits);
    BSON_APPEND_DOCUMENT(array, key, item);
    bson_destroy(item);
}

bson_t *hr_doc_wrap(const char *key, bson_t *child)
{
    bson_t *document = bson_new();
    BSON_APPEND_DOCUMENT(document, key, child);
    bson_destroy(child);
    return document;
}
