/* BSON to columns. Each call returns the position after what it read, or NULL.
 *
 * Keys and values of a fixed size are read before their bounds are checked: the block's padding
 * makes that safe, and the loop over a document finds out by ending past its last byte. */
#include "codec/decoder.h"

#include "base/text.h"
#include "base/utf8.h"
#include "codec/bson_read.h"

/* Beyond this, a time does not fit in nanoseconds, and the lattice must hear of it. */
#define NANOSECOND_RANGE_MS 9223372036854

static __attribute__((cold)) hr_at damaged(hr_decoder *decoder)
{
    hr_bson_damaged(decoder->err);
    return NULL;
}

static __attribute__((noinline)) hr_at decode_slowly(hr_decoder *decoder, hr_builder *builder,
                                                     uint32_t slot, uint8_t type, hr_at at,
                                                     hr_at end)
{
    hr_value value;
    if (!(at = hr_bson_value(type, at, end, &value)))
        return damaged(decoder);
    if (builder->shortcut == HR_SHORTCUT_SKIP)
        return at;
    if (value.kind == HR_VALUE_STRING && !hr_utf8_valid(value.bytes.data, value.bytes.size))
        return hr_bson_not_utf8(decoder->err), NULL;
    return hr_decoder_put(decoder, builder, slot, &value) == HR_OK ? at : NULL;
}

HR_INLINE bool try_string(const hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at,
                          hr_at end)
{
    int64_t size = (int64_t)hr_load_i32(at) - 1;
    hr_at text = at + sizeof(int32_t);
    if (HR_UNLIKELY(builder->shortcut != HR_SHORTCUT_STRING || !hr_builder_at(builder, slot) ||
                    size < 0 || size >= end - text || text[size] != 0 || (*text & 0xC0) == 0x80 ||
                    decoder->careful || !hr_buf_reserve(&builder->bytes, (size_t)size + 32)))
        return false;
    uint8_t *to = builder->bytes.data + builder->bytes.size;
    if (size <= 32)
        memcpy(to, text, 32);
    else
        memcpy(to, text, (size_t)size);
    builder->bytes.size += (size_t)size;
    hr_builder_end_bytes(builder);
    return true;
}

HR_INLINE bool try_object_id(hr_builder *builder, uint32_t slot, hr_at at)
{
    const size_t size = (size_t)2 * HR_OBJECT_ID_SIZE;
    if (HR_UNLIKELY(builder->shortcut != HR_SHORTCUT_OBJECT_ID || !hr_builder_at(builder, slot) ||
                    !hr_buf_reserve(&builder->bytes, size)))
        return false;
    hr_hex_encode((char *)builder->bytes.data + builder->bytes.size, at, HR_OBJECT_ID_SIZE);
    builder->bytes.size += size;
    hr_builder_end_bytes(builder);
    return true;
}

static hr_at decode_nested(hr_decoder *decoder, hr_builder *builder, uint32_t slot, uint8_t type,
                           hr_at at, hr_at end);

HR_INLINE hr_at decode_value(hr_decoder *decoder, hr_builder *builder, uint32_t slot, uint8_t type,
                             hr_at at, hr_at end)
{
    switch (type) {
    case HR_BSON_DOUBLE:
        if (hr_try_store(builder, slot, HR_SHORTCUT_DOUBLE, at, 8))
            return at + 8;
        break;
    case HR_BSON_INT32:
        if (hr_try_store(builder, slot, HR_SHORTCUT_INT32, at, 4) ||
            hr_try_integer(builder, slot, hr_load_i32(at), HR_VALUE_INT32))
            return at + 4;
        break;
    case HR_BSON_INT64:
        if (hr_try_integer(builder, slot, hr_load_i64(at), HR_VALUE_INT64))
            return at + 8;
        break;
    case HR_BSON_DATE:
        if (hr_load_u64(at) + NANOSECOND_RANGE_MS <= 2 * NANOSECOND_RANGE_MS &&
            hr_try_store(builder, slot, HR_SHORTCUT_MILLISECONDS, at, 8))
            return at + 8;
        break;
    case HR_BSON_BOOL:
        if (*at <= 1 && hr_try_store(builder, slot, HR_SHORTCUT_BOOL, at, 1))
            return at + 1;
        break;
    case HR_BSON_STRING:
        if (try_string(decoder, builder, slot, at, end))
            return at + sizeof(int32_t) + hr_load_i32(at);
        break;
    case HR_BSON_OBJECT_ID:
        if (try_object_id(builder, slot, at))
            return at + HR_OBJECT_ID_SIZE;
        break;
    case HR_BSON_NULL:
        if (builder->length <= slot)
            return at;
        break;
    case HR_BSON_DOCUMENT:
    case HR_BSON_ARRAY: return decode_nested(decoder, builder, slot, type, at, end);
    default: break;
    }
    return decode_slowly(decoder, builder, slot, type, at, end);
}

static hr_at decode_fields(hr_decoder *decoder, hr_builder *builder, hr_at at, hr_at last)
{
    uint32_t slot = builder->length++;
    decoder->cells += builder->n_children - builder->n_skipped;
    for (hr_builder **guess = &builder->first; at < last;) {
        uint8_t type = *at;
        hr_builder *field = *guess;
        if (HR_LIKELY(field && hr_key_is_at(field, at + 1))) {
            at += field->key_size + 2;
        } else {
            hr_bytes key;
            if (!(at = hr_bson_key(at, last, &key)))
                return damaged(decoder);
            if (!(field = hr_decoder_field(decoder, builder, key, guess)))
                return NULL;
        }
        guess = &field->next;
        if (HR_UNLIKELY(!(at = decode_value(decoder, field, slot, type, at, last))))
            return NULL;
    }
    return at;
}

/* An embedding: doubles whose keys are digits, each as long as the last or one longer. */
static hr_at decode_doubles(hr_builder *item, hr_at at, hr_at last)
{
    uint8_t *to = item->slots + (size_t)item->length * sizeof(double);
    uint64_t digit_bits = 0;
    for (size_t digits = 1; digits <= 6; digits++) {
        digit_bits |= 0x10ULL << 8 * digits;
        uint64_t mask = 0xFF | digit_bits | 0xFFULL << 8 * (digits + 1);
        ptrdiff_t step = (ptrdiff_t)(digits + 2 + sizeof(double));
        for (; last - at >= step && (hr_load_u64(at) & mask) == (HR_BSON_DOUBLE | digit_bits);
             at += step) {
            memcpy(to, at + digits + 2, sizeof(double));
            to += sizeof(double);
        }
        if (at == last)
            break;
    }
    item->length = (uint32_t)((size_t)(to - item->slots) / sizeof(double));
    return at;
}

static hr_at decode_items(hr_decoder *decoder, hr_builder *builder, hr_at at, hr_at last)
{
    hr_builder *item = builder->children[0];
    bool map = builder->shortcut != HR_SHORTCUT_LIST;
    uint32_t slot = builder->items;
    if (item->shortcut == HR_SHORTCUT_DOUBLE &&
        hr_builder_seek(item, slot, (uint32_t)((size_t)(last - at) / sizeof(double)))) {
        at = last > at ? decode_doubles(item, at, last) : at;
        slot = item->length;
    }
    for (; at < last; slot++) {
        uint8_t type = *at;
        hr_bytes key;
        if (!(at = hr_bson_key(at, last, &key)))
            return damaged(decoder);
        if (HR_UNLIKELY(map) && !(item = hr_decoder_entry(decoder, builder, slot, key)))
            return NULL;
        if (HR_UNLIKELY(!(at = decode_value(decoder, item, slot, type, at, last))))
            return NULL;
    }
    hr_builder_end_list(builder, slot);
    return at;
}

static hr_at decode_inside(hr_decoder *decoder, hr_builder *builder, uint8_t type, hr_at start,
                           hr_at last)
{
    hr_at at = builder->shortcut == HR_SHORTCUT_STRUCT
                   ? decode_fields(decoder, builder, start + sizeof(int32_t), last)
                   : decode_items(decoder, builder, start + sizeof(int32_t), last);
    if (HR_UNLIKELY(at != last))
        return at ? damaged(decoder) : NULL;
    if (HR_UNLIKELY(hr_needs_check(builder))) {
        hr_value whole = {
            .kind = HR_VALUE_BSON, .subtype = type, .bytes = {start, (size_t)(last + 1 - start)}};
        if (hr_decoder_check(decoder, builder, &whole) != HR_OK)
            return NULL;
    }
    return last + 1;
}

static hr_at decode_nested(hr_decoder *decoder, hr_builder *builder, uint32_t slot, uint8_t type,
                           hr_at at, hr_at end)
{
    hr_at last = hr_bson_last(at, end);
    if (HR_UNLIKELY(!last))
        return damaged(decoder);
    bool array = type == HR_BSON_ARRAY;
    hr_shortcut shape = array ? HR_SHORTCUT_LIST : HR_SHORTCUT_STRUCT;
    if (HR_UNLIKELY(builder->shortcut != shape || !hr_builder_at(builder, slot))) {
        if (!(builder = hr_decoder_nest(decoder, builder, slot, array)))
            return NULL;
        if (builder->shortcut == HR_SHORTCUT_SKIP)
            return last + 1;
        if (builder->shortcut != shape && (array || builder->type->kind != HR_KIND_MAP))
            return decode_slowly(decoder, builder, slot, type, at, end);
    }
    return decode_inside(decoder, builder, type, at, last);
}

hr_at hr_decode_bson(hr_decoder *decoder, hr_at at, hr_at last)
{
    return decode_inside(decoder, decoder->root, HR_BSON_DOCUMENT, at, last);
}
