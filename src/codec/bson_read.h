/* BSON's elements, read in place. Nothing here trusts a length. */
#ifndef HR_BSON_READ_H
#define HR_BSON_READ_H

#include "codec/writer.h"

enum {
    HR_BSON_DOUBLE = 0x01,
    HR_BSON_STRING = 0x02,
    HR_BSON_DOCUMENT = 0x03,
    HR_BSON_ARRAY = 0x04,
    HR_BSON_BINARY = 0x05,
    HR_BSON_UNDEFINED = 0x06,
    HR_BSON_OBJECT_ID = 0x07,
    HR_BSON_BOOL = 0x08,
    HR_BSON_DATE = 0x09,
    HR_BSON_NULL = 0x0A,
    HR_BSON_REGEX = 0x0B,
    HR_BSON_DB_POINTER = 0x0C,
    HR_BSON_CODE = 0x0D,
    HR_BSON_SYMBOL = 0x0E,
    HR_BSON_SCOPED_CODE = 0x0F,
    HR_BSON_INT32 = 0x10,
    HR_BSON_TIMESTAMP = 0x11,
    HR_BSON_INT64 = 0x12,
    HR_BSON_DECIMAL128 = 0x13,
    HR_BSON_MAX_KEY = 0x7F,
    HR_BSON_MIN_KEY = 0xFF,
};

/* This subtype of binary repeats its length inside its data. */
#define HR_BSON_OLD_BINARY 2

/* The closing NUL of the document at `at`; NULL unless all of it lies before `end`. */
HR_INLINE const uint8_t *hr_bson_last(const uint8_t *at, const uint8_t *end)
{
    if (end - at < 5)
        return NULL;
    int32_t size = hr_load_i32(at);
    return size >= 5 && size <= end - at && at[size - 1] == 0 ? at + size - 1 : NULL;
}

/* Reads the key of the element at `at`, and returns where its value is; NULL if it is damaged. */
HR_INLINE const uint8_t *hr_bson_key(const uint8_t *at, const uint8_t *end, hr_bytes *key)
{
    const uint8_t *last = ++at;
    while (last < end && *last)
        last++;
    *key = (hr_bytes){at, (size_t)(last - at)};
    return last < end ? last + 1 : NULL;
}

/* Reads a value and returns what follows it; NULL if it is damaged. Documents, arrays and the rare
 * types are HR_VALUE_BSON, with their inside unchecked, as is a string's UTF-8. */
const uint8_t *hr_bson_value(uint8_t type, const uint8_t *at, const uint8_t *end, hr_value *out);
/* The top-level field with this name. */
bool hr_bson_find(hr_bytes document, const char *name, hr_value *out);
__attribute__((cold)) hr_status hr_bson_damaged(hr_error *err);
__attribute__((cold)) hr_status hr_bson_not_utf8(hr_error *err);

/* Writes an HR_VALUE_BSON as Extended JSON, and checks all of it. */
hr_status hr_bson_to_json(hr_writer *writer, const hr_value *value, hr_error *err);

#endif
