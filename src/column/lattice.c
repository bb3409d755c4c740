#include "column/lattice.h"

#include <stdio.h>

#include "base/calendar.h"
#include "column/cells.h"

#define RANGE_FACTS (HR_FACT_BIG | HR_FACT_HUGE | HR_FACT_UNMEASURED)

hr_type *hr_type_json(const char *name)
{
    return hr_type_mark(hr_type_new(name, "u"), HR_MARKER_JSON, 0);
}

static hr_type *with_facts(hr_type *type, unsigned facts)
{
    if (type)
        type->facts |= facts;
    return type;
}

static hr_type *nullable(const hr_type *type, const char *name)
{
    hr_type *copy = hr_type_renamed(type, name);
    if (copy)
        copy->flags |= ARROW_FLAG_NULLABLE;
    return copy;
}

static bool is_integer(const hr_type *type)
{
    return type->kind == HR_KIND_INT || type->kind == HR_KIND_UINT;
}

static bool is_number(const hr_type *type)
{
    return is_integer(type) || type->kind == HR_KIND_FLOAT;
}

/* A node of this format, without children. Metadata that the two do not share is dropped. */
static hr_type *node(const hr_type *a, const hr_type *b, const char *format)
{
    bool same = strcmp(a->format, format) == 0 && strcmp(b->format, format) == 0 &&
                hr_bytes_equal(hr_buf_bytes(&a->metadata), hr_buf_bytes(&b->metadata));
    hr_type *type = same ? hr_type_clone(a, NULL) : hr_type_new(a->name, format);
    if (!type)
        return NULL;
    type->flags = (a->flags & b->flags) | ((a->flags | b->flags) & ARROW_FLAG_NULLABLE);
    type->facts = a->facts | b->facts;
    type->whole_document = a->whole_document && b->whole_document;
    return same ? type : hr_type_mark(type, a->marker, a->subtype);
}

static hr_type *join_numbers(const hr_type *a, const hr_type *b)
{
    unsigned facts = a->facts | b->facts;
    if (a->kind == HR_KIND_FLOAT && b->kind == HR_KIND_FLOAT)
        return with_facts(node(a, b, (a->width > b->width ? a : b)->format), HR_FACT_RESHAPED);
    if (a->kind == HR_KIND_FLOAT || b->kind == HR_KIND_FLOAT)
        return facts & HR_FACT_BIG ? hr_type_json(a->name)
                                   : with_facts(node(a, b, "g"), HR_FACT_RESHAPED);
    if (a->kind == b->kind)
        return node(a, b, (a->width > b->width ? a : b)->format);
    if (facts & HR_FACT_HUGE)
        return hr_type_json(a->name);
    int width =
        HR_MAX(a->width << (a->kind == HR_KIND_UINT), b->width << (b->kind == HR_KIND_UINT));
    return node(a, b, width == 2 ? "s" : width == 4 ? "i" : "l");
}

static hr_type *join_times(const hr_type *a, const hr_type *b)
{
    const hr_type *finer = a->scale > b->scale ? a : b;
    unsigned too_far = finer->scale == 9 ? HR_FACT_BIG : HR_FACT_HUGE;
    if (a->scale != b->scale && (a->facts | b->facts) & too_far)
        return hr_type_json(a->name);
    const char *zone_a = a->format + 4, *zone_b = b->format + 4;
    if (a->kind != HR_KIND_TIMESTAMP || strcmp(zone_a, zone_b) == 0)
        return node(a, b, finer->format);
    /* A time with no zone is not an instant, so it shares no column with one that is. */
    if (!*zone_a || !*zone_b)
        return hr_type_json(a->name);
    char format[16];
    snprintf(format, sizeof format, "%.4sUTC", finer->format);
    return node(a, b, format);
}

static hr_type *join_decimals(const hr_type *a, const hr_type *b)
{
    int scale = HR_MAX(a->scale, b->scale);
    int precision = HR_MAX(a->precision - a->scale, b->precision - b->scale) + scale;
    char format[32];
    snprintf(format, sizeof format, "d:%d,%d%s", precision, scale, precision > 38 ? ",256" : "");
    return precision > 76 ? hr_type_json(a->name) : node(a, b, format);
}

static bool is_large(const hr_type *a, const hr_type *b)
{
    return (a->layout != HR_LAYOUT_FIXED && a->width == 8) ||
           (b->layout != HR_LAYOUT_FIXED && b->width == 8);
}

static bool is_uuid_like(const hr_type *type)
{
    return type->marker == HR_MARKER_UUID ||
           (type->marker == HR_MARKER_SUBTYPE && type->subtype == HR_UUID_SUBTYPE);
}

static hr_type *join_bytes(const hr_type *a, const hr_type *b)
{
    const char *binary = is_large(a, b) ? "Z" : "z", *string = is_large(a, b) ? "U" : "u";
    if (is_uuid_like(a) && is_uuid_like(b))
        return hr_type_mark(node(a, b, binary), HR_MARKER_SUBTYPE, HR_UUID_SUBTYPE);
    if (a->marker != b->marker || a->subtype != b->subtype || (!a->marker && a->kind != b->kind))
        return hr_type_json(a->name);
    return node(a, b, a->kind == HR_KIND_BINARY && b->kind == HR_KIND_BINARY ? binary : string);
}

static hr_type *join_fields(const hr_type *a, const hr_type *b)
{
    bool *matched = calloc(b->n_children + 1, sizeof *matched);
    if (!matched)
        return NULL;
    hr_type *type = node(a, b, "+s");
    bool same_fields = a->n_children == b->n_children;
    ptrdiff_t at = -1;
    for (size_t i = 0; type && i < a->n_children; i++) {
        at = hr_type_find(b, a->children[i]->name, (size_t)(at + 1));
        if (at < 0)
            at = hr_cells_find_alias(a, i, b, matched);
        same_fields &= at == (ptrdiff_t)i;
        if (at >= 0)
            matched[at] = true;
        type = hr_type_add(type, at < 0 ? nullable(a->children[i], NULL)
                                        : hr_type_join(a->children[i], b->children[at]));
    }
    for (size_t i = 0; type && i < b->n_children; i++)
        if (!matched[i])
            type = hr_type_add(type, nullable(b->children[i], NULL));
    free(matched);
    return with_facts(type, same_fields ? 0 : HR_FACT_RESHAPED);
}

static bool is_map_like(const hr_type *type, size_t most_fields)
{
    return type && type->facts & HR_FACT_DOCUMENTS && type->n_children > most_fields;
}

static hr_type *join_structs(const hr_type *a, const hr_type *b)
{
    hr_type *type = join_fields(a, b);
    if (!is_map_like(type, HR_MOST_FIELDS))
        return type;
    hr_type_free(type);
    return hr_type_json(a->name);
}

static hr_type *join_children(const hr_type *a, const hr_type *b, const char *format)
{
    hr_type *type = node(a, b, format);
    for (size_t i = 0; type && i < a->n_children; i++)
        type = hr_type_add(type, hr_type_join(a->children[i], b->children[i]));
    return type;
}

static const hr_type *decoded(const hr_type *type)
{
    bool encoded = type->kind == HR_KIND_DICTIONARY || type->kind == HR_KIND_RUN_END;
    return encoded ? type->children[type->n_children - 1] : type;
}

static hr_type *join_decoded(const hr_type *a, const hr_type *b)
{
    hr_type *named = nullable(decoded(a), a->name);
    hr_type *type = named ? hr_type_join(named, decoded(b)) : NULL;
    hr_type_free(named);
    return type;
}

static hr_type *join_with_null(const hr_type *a, const hr_type *b)
{
    const hr_type *other = a->kind == HR_KIND_NULL ? b : a;
    /* These two cannot be padded with nulls. */
    if (other->kind == HR_KIND_UNION)
        return hr_type_json(a->name);
    hr_type *type = nullable(other->kind == HR_KIND_RUN_END ? decoded(other) : other, a->name);
    if (type && !(a->facts & b->facts & HR_FACT_ABSENT))
        type->facts &= ~(unsigned)HR_FACT_ABSENT;
    return type;
}

static hr_type *join_alike(const hr_type *a, const hr_type *b)
{
    if (a->kind == HR_KIND_NULL || b->kind == HR_KIND_NULL)
        return join_with_null(a, b);
    bool same_kind = a->kind == b->kind, same_format = strcmp(a->format, b->format) == 0;
    if (a->kind >= HR_KIND_DICTIONARY || b->kind >= HR_KIND_DICTIONARY) {
        if (hr_type_equal(a, b))
            return join_children(a, b, a->format);
        return decoded(a) != a || decoded(b) != b ? join_decoded(a, b) : hr_type_json(a->name);
    }
    if (same_kind && a->kind == HR_KIND_STRUCT)
        return join_structs(a, b);
    if (same_kind && same_format && a->marker == b->marker && a->subtype == b->subtype)
        return join_children(a, b, a->format);
    if (is_number(a) && is_number(b))
        return join_numbers(a, b);
    if ((a->kind == HR_KIND_STRING || a->kind == HR_KIND_BINARY) &&
        (b->kind == HR_KIND_STRING || b->kind == HR_KIND_BINARY))
        return join_bytes(a, b);
    switch (same_kind ? a->kind : HR_KIND_NULL) {
    case HR_KIND_LIST: return join_children(a, b, is_large(a, b) ? "+L" : "+l");
    case HR_KIND_DECIMAL: return join_decimals(a, b);
    case HR_KIND_DATE:
    case HR_KIND_TIME:
    case HR_KIND_TIMESTAMP:
    case HR_KIND_DURATION: return join_times(a, b);
    default: return hr_type_json(a->name);
    }
}

static hr_type *join_lone_item(const hr_type *list, const hr_type *item, const char *name)
{
    hr_type *named = hr_type_renamed(item, "item");
    hr_type *type =
        named ? hr_type_add(hr_type_new(name, "+l"), hr_type_join(named, list->children[0])) : NULL;
    hr_type_free(named);
    return type;
}

hr_type *hr_type_join(const hr_type *a, const hr_type *b)
{
    if ((a->facts | b->facts) & HR_FACT_CELLS && a->kind != HR_KIND_NULL && b->kind != HR_KIND_NULL)
        return hr_cells_join(a, b);
    unsigned lone = (a->facts | b->facts) & HR_FACT_LONE;
    const hr_type *list = a->kind == HR_KIND_LIST ? a : b, *item = list == a ? b : a;
    bool wraps = lone && list->kind == HR_KIND_LIST && item->kind != HR_KIND_LIST &&
                 item->kind != HR_KIND_NULL;
    return with_facts(wraps ? join_lone_item(list, item, a->name) : join_alike(a, b), lone);
}

hr_type *hr_type_declared(const hr_type *type, unsigned facts)
{
    hr_type *declared = hr_type_clone(type, NULL);
    if (declared)
        declared->facts =
            type->marker == HR_MARKER_JSON ? 0 : facts | HR_FACT_DECLARED | HR_FACT_RESHAPED;
    if (type->kind == HR_KIND_UINT && type->width == 8)
        with_facts(declared, HR_FACT_BIG | HR_FACT_HUGE);
    if (type->kind == HR_KIND_STRUCT)
        with_facts(declared, HR_FACT_DOCUMENTS);
    for (size_t i = 0; i < type->n_children; i++)
        declared = hr_type_add(declared, hr_type_declared(type->children[i], facts));
    return declared;
}

hr_type *hr_schema_join(const hr_type *a, const hr_type *b)
{
    if (!a || !b || a == b)
        return hr_type_hold(a ? a : b);
    bool documents = hr_type_is_documents(a) || hr_type_is_documents(b);
    if (documents && hr_type_equal(a, b))
        return hr_type_hold(a);
    hr_type *type = documents ? NULL : join_fields(a, b);
    if (!documents && !is_map_like(type, HR_MOST_COLUMNS))
        return type;
    hr_type_free(type);
    return hr_type_of_documents(HR_MARKER_JSON);
}

static unsigned facts_of_value(const hr_value *value)
{
    int64_t nanoseconds = value->integer, microseconds = value->integer;
    switch (value->kind) {
    case HR_VALUE_INT64: return hr_fits_double(value->integer) ? 0 : HR_FACT_BIG;
    case HR_VALUE_UINT64: return HR_FACT_HUGE | (value->integer % 2048 ? HR_FACT_BIG : 0);
    case HR_VALUE_DOUBLE: return value->bytes.size ? HR_FACT_RESHAPED : 0;
    case HR_VALUE_TIMESTAMP:
    case HR_VALUE_DURATION:
        if (hr_rescale(&nanoseconds, value->scale, 9))
            return 0;
        return HR_FACT_BIG | (hr_rescale(&microseconds, value->scale, 6) ? 0 : HR_FACT_HUGE);
    default: return 0;
    }
}

static hr_type *type_of_binary(const hr_value *value)
{
    if (value->subtype == HR_UUID_SUBTYPE && value->bytes.size == 16)
        return hr_type_mark(hr_type_new("", "w:16"), HR_MARKER_UUID, 0);
    return hr_type_mark(hr_type_new("", "z"), value->subtype ? HR_MARKER_SUBTYPE : HR_MARKER_NONE,
                        value->subtype);
}

hr_type *hr_type_of_value(const hr_value *value)
{
    const char *format;
    switch (value->kind) {
    case HR_VALUE_NULL: format = "n"; break;
    case HR_VALUE_BOOL: format = "b"; break;
    case HR_VALUE_INT32: format = "i"; break;
    case HR_VALUE_INT64: format = "l"; break;
    case HR_VALUE_UINT64: format = "L"; break;
    case HR_VALUE_DOUBLE: format = "g"; break;
    case HR_VALUE_STRING: format = "u"; break;
    case HR_VALUE_TIMESTAMP:
        format = value->scale == 3 ? "tsm:" : value->scale == 6 ? "tsu:" : "tsn:";
        break;
    case HR_VALUE_BINARY: return type_of_binary(value);
    case HR_VALUE_OBJECT_ID: return hr_type_mark(hr_type_new("", "u"), HR_MARKER_OBJECT_ID, 0);
    case HR_VALUE_DECIMAL128: return hr_type_mark(hr_type_new("", "u"), HR_MARKER_DECIMAL128, 0);
    default: return hr_type_json("");
    }
    return with_facts(hr_type_new("", format), facts_of_value(value));
}

bool hr_type_covers(const hr_type *type, const hr_value *value)
{
    if (type->marker == HR_MARKER_JSON)
        return true;
    if (value->kind == HR_VALUE_BINARY)
        return type->marker == HR_MARKER_UUID ? value->subtype == HR_UUID_SUBTYPE
                                              : value->subtype == type->subtype;
    return !(facts_of_value(value) & ~type->facts);
}

static hr_type *measure(const hr_type *type, const struct ArrowArray *array)
{
    hr_type *measured = hr_type_clone(type, NULL);
    if (measured && type->facts & HR_FACT_UNMEASURED) {
        measured->facts &= ~(unsigned)RANGE_FACTS;
        for (int64_t i = 0; i < array->length; i++) {
            hr_value value = {0};
            hr_value_at(&value, type, array, i);
            measured->facts |= facts_of_value(&value);
        }
    }
    for (size_t i = 0; i < type->n_children; i++)
        measured = hr_type_add(
            measured,
            measure(type->children[i], array->dictionary ? array->dictionary : array->children[i]));
    return measured;
}

hr_type *hr_batch_measure(const hr_batch *batch)
{
    return measure(batch->type, &batch->array);
}

static bool is_empty_struct(const hr_type *type)
{
    return type->kind == HR_KIND_STRUCT && type->n_children == 0;
}

static bool holds_empty_struct(const hr_type *type)
{
    for (size_t i = 0; i < type->n_children; i++)
        if (is_empty_struct(type->children[i]) || holds_empty_struct(type->children[i]))
            return true;
    return false;
}

hr_type *hr_schema_settle(const hr_type *type)
{
    if (!holds_empty_struct(type))
        return hr_type_hold(type);
    hr_type *settled = hr_type_clone(type, NULL);
    for (size_t i = 0; i < type->n_children; i++) {
        const hr_type *child = type->children[i];
        settled = hr_type_add(settled, is_empty_struct(child) ? hr_type_json(child->name)
                                                              : hr_schema_settle(child));
    }
    return settled;
}

static bool is_reshaped(const hr_type *type)
{
    for (size_t i = 0; i < type->n_children; i++)
        if (is_reshaped(type->children[i]))
            return true;
    return type->facts & HR_FACT_RESHAPED;
}

bool hr_type_loses(const hr_type *from, const hr_type *to)
{
    from = decoded(from);
    to = decoded(to);
    if (from == to || from->kind == HR_KIND_NULL)
        return false;
    if (from->facts & to->facts & HR_FACT_CELLS)
        return hr_cells_lose(from, to);
    if (to->marker == HR_MARKER_JSON || (hr_type_is_documents(to) && !hr_type_is_documents(from)))
        return from->marker != HR_MARKER_JSON && is_reshaped(from);
    /* The 0.1 that a float32 was given is not that float32 as a double. */
    if ((from->facts & HR_FACT_DECLARED && from->kind == HR_KIND_FLOAT &&
         from->width != to->width) ||
        (from->kind != HR_KIND_LIST && to->kind == HR_KIND_LIST))
        return true;
    if (from->facts & HR_FACT_UNMEASURED)
        return from->kind != to->kind || from->scale != to->scale;
    /* It was written out as JSON. */
    if (is_empty_struct(from))
        return to->n_children > 0;
    ptrdiff_t at = -1;
    for (size_t i = 0; i < from->n_children && i < to->n_children; i++) {
        at = from->kind == HR_KIND_STRUCT
                 ? hr_type_find(to, from->children[i]->name, (size_t)(at + 1))
                 : (ptrdiff_t)i;
        /* A column of cells that is gone goes by its name in another letter case. */
        if (at < 0 ? from->children[i]->facts & HR_FACT_CELLS
                   : hr_type_loses(from->children[i], to->children[at]))
            return true;
    }
    return false;
}
