#include "transform/text/outline.h"

#include "base/unicode.h"

#define LEAD 16
#define TAIL (HR_MASK_BYTES + 16)

static uint8_t outline_of(uint32_t code)
{
    unsigned class = hr_wide_char_class(code);
    if (class & HR_CHAR_SPACE)
        return ' ';
    uint32_t folded = hr_char_fold(code);
    if (folded < 0x80) /* the Kelvin sign and three more; as capitals they spell no common word */
        return (uint8_t)(folded & ~0x20U);
    if (class & HR_CHAR_ALPHA)
        return HR_OUTLINE_LETTERS | (folded & 0x3F);
    return (class & HR_CHAR_WORD ? HR_OUTLINE_NUMBERS : HR_OUTLINE_SIGNS) | (folded & 0x0F);
}

static size_t put_outline(hr_outline *outline, uint8_t *out, hr_bytes text)
{
    uint8_t *start = out;
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        if (*at >= 0x80) {
            uint32_t code = hr_char_next(&at, end);
            uint32_t *known = &outline->recent[code % HR_COUNT(outline->recent)];
            if (*known >> 8 != code)
                *known = code << 8 | outline_of(code);
            *out++ = (uint8_t)*known;
        } else if (end - at < 16) {
            *out++ = *at++;
        } else {
            size_t ascii =
                (size_t)__builtin_ctzll(hr_match_bits(hr_load_vector(at) >= 0x80) | 1 << 16);
            memcpy(out, at, 16);
            out += ascii, at += ascii;
        }
    }
    return (size_t)(out - start);
}

HR_INLINE hr_matches word_bytes(hr_vector bytes)
{
    return hr_letters(bytes) | hr_between(bytes, '0', '9') | (bytes == '_') |
           hr_between(bytes, HR_OUTLINE_LETTERS, HR_OUTLINE_SIGNS - 1);
}

bool hr_outline_set(hr_outline *outline, hr_bytes text)
{
    if (!hr_buf_reserve(&outline->memory, LEAD + text.size + TAIL + text.size / 8 + 16))
        return false;
    uint8_t *data = outline->memory.data + LEAD;
    size_t length = text.size;
    if (hr_unicode_is_ascii(text))
        memcpy(data, text.data, text.size);
    else
        length = put_outline(outline, data, text);
    memset(data - LEAD, '\n', LEAD);
    memset(data + length, ' ', TAIL);
    data[length] = '\n';

    uint8_t *words = data + length + TAIL;
    size_t first = 0;
    for (; first <= length; first += HR_MASK_BYTES) {
        uint64_t mask = HR_MASK(data + first, word_bytes(bytes));
        memcpy(words + first / 8, &mask, sizeof mask);
    }
    memset(words + first / 8, 0, 8);
    outline->data = data;
    outline->length = length;
    outline->words = words;
    return true;
}
