/* A mapping as it travels in a split. A field with nothing to it but a type is that type's name. */
#include "connector/elasticsearch/mapping.h"

#include "base/json.h"

static json_t *pack_object(const hr_search_field *object, const char *index)
{
    json_t *fields = json_object();
    for (size_t i = 0; fields && i < object->n_fields; i++) {
        const hr_search_field *field = &object->fields[i];
        if (!field->skipped && json_object_set_new_nocheck(fields, field->name,
                                                           hr_search_mapping_pack(field, index))) {
            json_decref(fields);
            return NULL;
        }
    }
    return json_pack("{s:s, s:b, s:o}", "type", "object", "closed", object->closed, "fields",
                     fields);
}

json_t *hr_search_mapping_pack(const hr_search_mapping *mapping, const char *index)
{
    switch (mapping->kind) {
    case HR_SEARCH_OBJECT: return pack_object(mapping, index);
    case HR_SEARCH_DATE:
        return json_pack("{s:s, s:s, s:O*}", "type", mapping->type, "format",
                         hr_search_field_format(mapping, index), "formats",
                         index ? NULL : mapping->formats);
    case HR_SEARCH_VECTOR:
        return json_pack("{s:s, s:i, s:b}", "type", mapping->type, "items", mapping->items, "bytes",
                         mapping->byte_items);
    default: return json_string(mapping->type);
    }
}

hr_status hr_search_mapping_unpack(hr_search_mapping *out, const json_t *packed, hr_error *err)
{
    const char *type =
        json_is_string(packed) ? json_string_value(packed) : hr_json_text(packed, "type");
    if (!type)
        return hr_fail(err, HR_DATA, "the split holds no mapping; plan the job again");
    hr_search_field_set_type(out, type);
    out->closed = hr_json_flag(packed, "closed");
    out->items = (int32_t)hr_json_integer(packed, "items");
    out->byte_items = hr_json_flag(packed, "bytes");
    const char *format = hr_json_text(packed, "format");
    const json_t *formats = json_object_get(packed, "formats");
    if ((format && !(out->format = strdup(format))) ||
        (formats && !(out->formats = json_deep_copy(formats))))
        return hr_no_memory(err);

    const char *name;
    json_t *member;
    json_object_foreach (json_object_get(packed, "fields"), name, member) {
        hr_search_field *field = hr_search_field_add(out, hr_text_bytes(name));
        HR_TRY(field ? hr_search_mapping_unpack(field, member, err) : hr_no_memory(err));
    }
    return HR_OK;
}
