/* The order of values, and LIKE. */
#include "plugin/filter_value.h"

hr_family hr_family_of(const hr_value *value)
{
    switch (value->kind) {
    case HR_VALUE_NULL: return HR_FAMILY_NULL;
    case HR_VALUE_BOOL: return HR_FAMILY_BOOL;
    case HR_VALUE_INT32:
    case HR_VALUE_INT64:
    case HR_VALUE_UINT64:
    case HR_VALUE_FLOAT:
    case HR_VALUE_DOUBLE:
    case HR_VALUE_DECIMAL:
    case HR_VALUE_DECIMAL128: return HR_FAMILY_NUMBER;
    case HR_VALUE_LITERAL: return *value->bytes.data == '"' ? HR_FAMILY_OTHER : HR_FAMILY_NUMBER;
    case HR_VALUE_STRING:
    case HR_VALUE_MISMARKED: return HR_FAMILY_STRING;
    case HR_VALUE_BINARY:
        return value->subtype == HR_UUID_SUBTYPE ? HR_FAMILY_UUID : HR_FAMILY_BINARY;
    case HR_VALUE_OBJECT_ID: return HR_FAMILY_OBJECT_ID;
    case HR_VALUE_TIMESTAMP:
    case HR_VALUE_DATE: return HR_FAMILY_INSTANT;
    case HR_VALUE_TIME: return HR_FAMILY_TIME;
    case HR_VALUE_DURATION: return HR_FAMILY_DURATION;
    default: return HR_FAMILY_OTHER;
    }
}

const char *hr_family_name(hr_family family)
{
    static const char *const names[] = {
        [HR_FAMILY_BOOL] = "true or false",  [HR_FAMILY_NUMBER] = "a number",
        [HR_FAMILY_STRING] = "a string",     [HR_FAMILY_BINARY] = "bytes",
        [HR_FAMILY_UUID] = "a UUID",         [HR_FAMILY_OBJECT_ID] = "an ObjectId",
        [HR_FAMILY_INSTANT] = "a timestamp", [HR_FAMILY_TIME] = "a time of day",
        [HR_FAMILY_DURATION] = "a duration", [HR_FAMILY_OTHER] = "a value with no order",
        [HR_FAMILY_NULL] = "null",
    };
    return names[family];
}

static unsigned outcome_of(__int128 difference)
{
    return difference < 0 ? HR_LESS : difference ? HR_GREATER : HR_EQUAL;
}

static __int128 nanoseconds(const hr_value *time)
{
    return time->kind == HR_VALUE_DATE
               ? (__int128)time->integer * HR_SECONDS_PER_DAY * hr_power_of_ten[9]
               : (__int128)time->integer * hr_power_of_ten[9 - time->scale];
}

static unsigned compare_bytes(hr_bytes a, hr_bytes b)
{
    int order = a.size && b.size ? memcmp(a.data, b.data, HR_MIN(a.size, b.size)) : 0;
    return outcome_of(order ? order : (__int128)a.size - b.size);
}

unsigned hr_compare(const hr_value *a, const hr_value *b)
{
    hr_family family = hr_family_of(a);
    if (family != hr_family_of(b))
        return 0;
    switch (family) {
    case HR_FAMILY_BOOL: return outcome_of(a->integer - b->integer);
    case HR_FAMILY_NUMBER: return hr_compare_numbers(a, b);
    case HR_FAMILY_STRING:
    case HR_FAMILY_BINARY:
    case HR_FAMILY_UUID: return compare_bytes(a->bytes, b->bytes);
    case HR_FAMILY_OBJECT_ID: return outcome_of(memcmp(a->raw, b->raw, HR_OBJECT_ID_SIZE));
    case HR_FAMILY_INSTANT:
    case HR_FAMILY_TIME:
    case HR_FAMILY_DURATION: return outcome_of(nanoseconds(a) - nanoseconds(b));
    default: return 0;
    }
}

static size_t after_character(hr_bytes text, size_t at)
{
    while (++at < text.size && (text.data[at] & 0xC0) == 0x80)
        continue;
    return at;
}

/* Only the last % is ever tried again, so the work is at most the product of the two sizes. */
bool hr_like(hr_bytes text, hr_bytes pattern)
{
    size_t at = 0, next = 0, retry_at = 0, retry_next = 0;
    while (at < text.size) {
        int wanted = next < pattern.size ? pattern.data[next] : -1;
        size_t escaped = wanted == '\\' && next + 1 < pattern.size;
        if (wanted == '%') {
            if ((retry_next = ++next) == pattern.size)
                return true;
            retry_at = at;
        } else if (wanted == '_') {
            at = after_character(text, at);
            next++;
        } else if (wanted >= 0 && pattern.data[next + escaped] == text.data[at]) {
            at++;
            next += 1 + escaped;
        } else if (retry_next) {
            at = retry_at = after_character(text, retry_at);
            next = retry_next;
        } else {
            return false;
        }
    }
    while (next < pattern.size && pattern.data[next] == '%')
        next++;
    return next == pattern.size;
}
