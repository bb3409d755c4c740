/* One value, in the terms that BSON, JSON and Arrow share. */
#ifndef HR_VALUE_H
#define HR_VALUE_H

#include "column/type.h"

#define HR_OBJECT_ID_SIZE 12
#define HR_UUID_SUBTYPE 4

typedef enum hr_value_kind {
    HR_VALUE_NULL,
    HR_VALUE_BOOL,       /* integer */
    HR_VALUE_INT32,      /* integer */
    HR_VALUE_INT64,      /* integer; `unsized` when it is a bare JSON number */
    HR_VALUE_UINT64,     /* integer, as its bits; only above INT64_MAX */
    HR_VALUE_FLOAT,      /* real */
    HR_VALUE_DOUBLE,     /* real; and `bytes`, when it was read from text */
    HR_VALUE_DECIMAL,    /* bytes: Arrow's two's complement; scale */
    HR_VALUE_DECIMAL128, /* raw: BSON's 16 bytes */
    HR_VALUE_STRING,     /* bytes */
    HR_VALUE_BINARY,     /* bytes, subtype */
    HR_VALUE_OBJECT_ID,  /* raw */
    HR_VALUE_TIMESTAMP,  /* integer, scale */
    HR_VALUE_DATE,       /* integer: days */
    HR_VALUE_TIME,       /* integer, scale */
    HR_VALUE_DURATION,   /* integer, scale */
    HR_VALUE_INTERVAL,   /* raw: months, days and nanoseconds, as Arrow lays them out */
    HR_VALUE_LITERAL,    /* bytes: a JSON number or string that no other kind holds exactly */
    HR_VALUE_JSON,       /* bytes: any JSON text, not yet checked */
    HR_VALUE_BSON,       /* bytes: the payload of an element whose BSON type is `subtype` */
    HR_VALUE_MISMARKED,  /* bytes: a string that is not what its column's marker says */
    HR_VALUE_STRUCT,     /* slot `first` of the children of `array` */
    HR_VALUE_LIST,       /* `count` slots from `first` of the child of `array` */
    HR_VALUE_MAP,        /* as a list of key and value structs */
} hr_value_kind;

typedef struct hr_value {
    hr_value_kind kind;
    uint8_t subtype;
    bool unsized;
    int scale;
    union {
        int64_t integer;
        double real;
        uint8_t raw[16];
        struct {
            int64_t first, count;
        };
    };
    union {
        hr_bytes bytes;
        struct {
            const hr_type *type;
            const struct ArrowArray *array;
        };
    };
} hr_value;

HR_INLINE int64_t hr_load_int(const void *buffer, int width, int64_t index)
{
    const uint8_t *at = (const uint8_t *)buffer + index * width;
    if (width == 8)
        return hr_load_i64(at);
    if (width == 4)
        return hr_load_i32(at);
    return width == 1 ? (int8_t)at[0] : (int16_t)(at[0] | at[1] << 8);
}

HR_INLINE bool hr_bit(const void *bits, int64_t index)
{
    return ((const uint8_t *)bits)[index >> 3] >> (index & 7) & 1;
}

static inline bool hr_fits_double(int64_t integer)
{
    double real = (double)integer;
    return real < 0x1p63 && (int64_t)real == integer;
}

/* The value at `index`, through any dictionary, union or run. It borrows from the array. */
void hr_value_at(hr_value *out, const hr_type *type, const struct ArrowArray *array, int64_t index);

#define HR_INLINE_VIEW_BYTES 12

/* Of a string, a binary or a decimal that is not null. `slot` includes the array's offset. */
HR_INLINE hr_bytes hr_bytes_at(const hr_type *type, const struct ArrowArray *array, int64_t slot)
{
    if (type->layout == HR_LAYOUT_OFFSETS) {
        int64_t start = hr_load_int(array->buffers[1], type->width, slot);
        size_t size = (size_t)(hr_load_int(array->buffers[1], type->width, slot + 1) - start);
        return (hr_bytes){size ? (const uint8_t *)array->buffers[2] + start : (const uint8_t *)"",
                          size};
    }
    const uint8_t *at = (const uint8_t *)array->buffers[1] + slot * type->width;
    if (type->layout == HR_LAYOUT_FIXED)
        return (hr_bytes){at, (size_t)type->width};
    size_t size = hr_load_u32(at);
    if (size <= HR_INLINE_VIEW_BYTES)
        return (hr_bytes){at + 4, size};
    return (hr_bytes){
        (const uint8_t *)array->buffers[2 + hr_load_u32(at + 8)] + hr_load_u32(at + 12), size};
}

#endif
