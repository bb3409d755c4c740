#include "column/value.h"

#include <math.h>

#include "base/calendar.h"
#include "base/text.h"
#include "column/decimal.h"

#define BSON_DOCUMENT 3

static double half_to_double(uint16_t half)
{
    int exponent = half >> 10 & 31, fraction = half & 1023;
    double size = exponent == 31  ? (fraction ? (double)NAN : HUGE_VAL)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(fraction + 1024, exponent - 25);
    return half >> 15 ? -size : size;
}

static uint64_t load_unsigned(const void *buffer, int width, int64_t index)
{
    return (uint64_t)hr_load_int(buffer, width, index) & UINT64_MAX >> (64 - 8 * width);
}

static void read_marked(hr_value *out, const hr_type *type)
{
    bool text = type->kind == HR_KIND_STRING, valid = true;
    switch (type->marker) {
    case HR_MARKER_JSON: out->kind = HR_VALUE_JSON; return;
    case HR_MARKER_UUID: out->subtype = HR_UUID_SUBTYPE; return;
    case HR_MARKER_BSON:
        out->kind = HR_VALUE_BSON;
        out->subtype = BSON_DOCUMENT;
        return;
    case HR_MARKER_OBJECT_ID:
        out->kind = HR_VALUE_OBJECT_ID;
        valid = !text || hr_hex_decode(out->raw, HR_OBJECT_ID_SIZE, out->bytes);
        break;
    case HR_MARKER_DECIMAL128:
        out->kind = HR_VALUE_DECIMAL128;
        valid = !text || hr_decimal128_parse(out->raw, out->bytes);
        break;
    default: return;
    }
    if (!text)
        memcpy(out->raw, out->bytes.data, out->bytes.size);
    if (!valid) {
        out->kind = HR_VALUE_MISMARKED;
        out->subtype = (uint8_t)type->marker;
    }
}

static void read_list(hr_value *out, const hr_type *type, const struct ArrowArray *array,
                      int64_t slot)
{
    out->kind = type->kind == HR_KIND_MAP ? HR_VALUE_MAP : HR_VALUE_LIST;
    out->type = type;
    out->array = array;
    if (type->layout == HR_LAYOUT_FIXED) {
        out->first = slot * type->width;
        out->count = type->width;
        return;
    }
    out->first = hr_load_int(array->buffers[1], type->width, slot);
    out->count = type->layout == HR_LAYOUT_VIEWS
                     ? hr_load_int(array->buffers[2], type->width, slot)
                     : hr_load_int(array->buffers[1], type->width, slot + 1) - out->first;
}

static void read_interval(hr_value *out, const hr_type *type, const uint8_t *at)
{
    out->kind = HR_VALUE_INTERVAL;
    memset(out->raw, 0, sizeof out->raw);
    if (type->width != 8) {
        memcpy(out->raw, at, (size_t)type->width);
        return;
    }
    int64_t nanoseconds = hr_load_i32(at + 4) * hr_power_of_ten[6];
    memcpy(out->raw + 4, at, 4);
    memcpy(out->raw + 8, &nanoseconds, 8);
}

static void read_union(hr_value *out, const hr_type *type, const struct ArrowArray *array,
                       int64_t slot)
{
    int64_t code = hr_load_int(array->buffers[0], 1, slot);
    char *codes = type->format + strlen("+ud");
    size_t child = 0;
    while (child + 1 < type->n_children && strtol(codes + 1, &codes, 10) != code)
        child++;
    hr_value_at(out, type->children[child], array->children[child],
                type->layout == HR_LAYOUT_OFFSETS ? hr_load_int(array->buffers[1], 4, slot) : slot);
}

static void read_run(hr_value *out, const hr_type *type, const struct ArrowArray *array,
                     int64_t slot)
{
    const struct ArrowArray *ends = array->children[0];
    int64_t low = 0, high = ends->length - 1;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (hr_load_int(ends->buffers[1], type->children[0]->width, ends->offset + middle) > slot)
            high = middle;
        else
            low = middle + 1;
    }
    hr_value_at(out, type->children[1], array->children[1], low);
}

static void read_real(hr_value *out, int width, const uint8_t *at)
{
    float single;
    out->kind = width == 8 ? HR_VALUE_DOUBLE : HR_VALUE_FLOAT;
    out->bytes.size = 0;
    if (width == 8)
        out->real = hr_load_f64(at);
    else if (width == 4)
        out->real = (double)*(float *)memcpy(&single, at, sizeof single);
    else
        out->real = half_to_double((uint16_t)load_unsigned(at, 2, 0));
}

void hr_value_at(hr_value *out, const hr_type *type, const struct ArrowArray *array, int64_t index)
{
    int64_t slot = array->offset + index;
    if (HR_UNLIKELY(type->kind >= HR_KIND_UNION)) {
        (type->kind == HR_KIND_UNION ? read_union : read_run)(out, type, array, slot);
        return;
    }
    out->kind = HR_VALUE_NULL;
    if (type->kind == HR_KIND_NULL ||
        (array->null_count && array->buffers[0] && !hr_bit(array->buffers[0], slot)))
        return;
    out->unsized = false;
    out->scale = type->scale;
    const uint8_t *values = array->buffers[array->n_buffers > 1];
    switch (type->kind) {
    case HR_KIND_BOOL:
        out->kind = HR_VALUE_BOOL;
        out->integer = hr_bit(values, slot);
        break;
    case HR_KIND_INT:
        out->kind = type->width == 8 ? HR_VALUE_INT64 : HR_VALUE_INT32;
        out->integer = hr_load_int(values, type->width, slot);
        break;
    case HR_KIND_UINT:
        out->integer = (int64_t)load_unsigned(values, type->width, slot);
        out->kind = out->integer < 0  ? HR_VALUE_UINT64
                    : type->width < 4 ? HR_VALUE_INT32
                                      : HR_VALUE_INT64;
        break;
    case HR_KIND_FLOAT: read_real(out, type->width, values + slot * type->width); break;
    case HR_KIND_DECIMAL:
        out->kind = HR_VALUE_DECIMAL;
        out->bytes = hr_bytes_at(type, array, slot);
        break;
    case HR_KIND_DATE:
        out->kind = HR_VALUE_DATE;
        out->integer = hr_load_int(values, type->width, slot);
        /* A date64 should be whole days, but Arrow does not enforce it. */
        if (type->width == 8 && out->integer % (HR_SECONDS_PER_DAY * 1000L))
            out->kind = HR_VALUE_TIMESTAMP;
        else if (type->width == 8)
            out->integer /= HR_SECONDS_PER_DAY * 1000L;
        break;
    case HR_KIND_TIME:
    case HR_KIND_TIMESTAMP:
    case HR_KIND_DURATION:
        out->kind = type->kind == HR_KIND_TIMESTAMP ? HR_VALUE_TIMESTAMP
                    : type->kind == HR_KIND_TIME    ? HR_VALUE_TIME
                                                    : HR_VALUE_DURATION;
        out->integer = hr_load_int(values, type->width, slot);
        break;
    case HR_KIND_INTERVAL: read_interval(out, type, values + slot * type->width); break;
    case HR_KIND_STRING:
    case HR_KIND_BINARY:
        out->kind = type->kind == HR_KIND_STRING ? HR_VALUE_STRING : HR_VALUE_BINARY;
        out->bytes = hr_bytes_at(type, array, slot);
        out->subtype = type->subtype;
        if (type->marker)
            read_marked(out, type);
        break;
    case HR_KIND_LIST:
    case HR_KIND_MAP: read_list(out, type, array, slot); break;
    case HR_KIND_STRUCT:
        out->kind = HR_VALUE_STRUCT;
        out->type = type;
        out->array = array;
        out->first = slot;
        break;
    default:
        hr_value_at(out, type->children[0], array->dictionary,
                    (int64_t)load_unsigned(values, type->width, slot));
    }
}
