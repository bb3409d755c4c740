#include "codec/json_split.h"

#include "codec/json_scan.h"

/* Setting this bit turns '[' into '{' and ']' into '}'. */
#define CURLY 0x20

/* A bit for each byte that follows an unescaped backslash; *carry is that bit for the next run. */
static uint32_t escaped_bytes(uint32_t backslashes, uint32_t *carry)
{
    uint64_t escaped = *carry;
    for (backslashes &= ~*carry; backslashes; backslashes &= ~(uint32_t)escaped) {
        escaped |= (uint64_t)(backslashes & -backslashes) << 1;
        backslashes &= backslashes - 1;
    }
    *carry = (uint32_t)(escaped >> 32);
    return (uint32_t)escaped;
}

size_t hr_json_whole_values(hr_bytes text, size_t *closed)
{
    size_t whole = 0, depth = 0;
    uint32_t carry = 0, in_string = 0;
    *closed = SIZE_MAX;
    for (size_t at = 0; at < text.size; at += HR_SCAN_BYTES) {
        const uint8_t *run = text.data + at;
        uint32_t quoted =
            hr_scan_byte(run, '"', 0) & ~escaped_bytes(hr_scan_byte(run, '\\', 0), &carry);
        for (int shift = 1; shift < HR_SCAN_BYTES; shift *= 2)
            quoted ^= quoted << shift;
        quoted ^= in_string;
        in_string = quoted >> 31 ? UINT32_MAX : 0;

        uint32_t opening = hr_scan_byte(run, '{', CURLY);
        uint32_t brackets = (opening | hr_scan_byte(run, '}', CURLY)) & ~quoted;
        if (text.size - at < HR_SCAN_BYTES)
            brackets &= (1u << (text.size - at)) - 1;
        for (; brackets; brackets &= brackets - 1) {
            size_t offset = (size_t)__builtin_ctz(brackets);
            size_t opens = opening >> offset & 1;
            if (HR_UNLIKELY(depth + opens == 0)) {
                *closed = at + offset;
                return whole;
            }
            depth += 2 * opens - 1;
            whole = depth ? whole : at + offset + 1;
        }
    }
    return whole;
}

size_t hr_count_newlines(hr_bytes text)
{
    size_t count = 0;
    /* Counting in a byte, a stretch at a time, lets the compiler use vectors. */
    for (size_t at = 0; at < text.size;) {
        uint8_t some = 0;
        for (size_t until = HR_MIN(at + 240, text.size); at < until; at++)
            some = (uint8_t)(some + (text.data[at] == '\n'));
        count += some;
    }
    return count;
}
