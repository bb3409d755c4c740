#include "base/text.h"

#include <limits.h>
#include <openssl/evp.h>

void hr_hex_encode(char *out, const uint8_t *bytes, size_t size)
{
    size_t i = 0;
    /* Every ObjectId comes through here: spread four bytes' nibbles over a word, then add '0', and
     * the gap to 'a' where a nibble is above 9. */
    for (; i + 4 <= size; i += 4) {
        uint64_t word = hr_load_u32(bytes + i);
        word = (word | word << 16) & 0x0000FFFF0000FFFFu;
        word = (word | word << 8) & 0x00FF00FF00FF00FFu;
        word = (word >> 4 | word << 8) & 0x0F0F0F0F0F0F0F0Fu;
        uint64_t letters = (word + 0x0606060606060606u) >> 4 & 0x0101010101010101u;
        word += 0x3030303030303030u + letters * ('a' - '9' - 1);
        memcpy(out + 2 * i, &word, sizeof word);
    }
    for (; i < size; i++) {
        out[2 * i] = "0123456789abcdef"[bytes[i] >> 4];
        out[2 * i + 1] = "0123456789abcdef"[bytes[i] & 15];
    }
}

static int hex_digit(uint8_t c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    c |= 'a' - 'A';
    return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

bool hr_hex_decode(uint8_t *out, size_t size, hr_bytes text)
{
    if (text.size != 2 * size)
        return false;
    for (size_t i = 0; i < size; i++) {
        int high = hex_digit(text.data[2 * i]), low = hex_digit(text.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        out[i] = (uint8_t)(high << 4 | low);
    }
    return true;
}

void hr_base64_encode(hr_buf *out, hr_bytes bytes)
{
    if (bytes.size > INT_MAX / 2)
        out->failed = true;
    else if (hr_buf_reserve(out, (bytes.size + 2) / 3 * 4 + 1))
        out->size += (size_t)EVP_EncodeBlock(out->data + out->size, bytes.data, (int)bytes.size);
}

bool hr_base64_decode(hr_buf *out, hr_bytes text)
{
    if (text.size == 0)
        return true;
    if (text.size % 4 || text.size > INT_MAX || !hr_buf_reserve(out, text.size))
        return false;
    /* OpenSSL decodes the padding as zeros, wherever it stands. */
    size_t padding = text.data[text.size - 1] != '=' ? 0 : text.data[text.size - 2] != '=' ? 1 : 2;
    int size = EVP_DecodeBlock(out->data + out->size, text.data, (int)text.size);
    if (size != (int)(text.size / 4 * 3) || memchr(text.data, '=', text.size - padding))
        return false;
    out->size += (size_t)size - padding;
    return true;
}
