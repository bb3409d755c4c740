/* JSON to columns. Each call returns the position after what it read, or NULL. */
#include "codec/decoder.h"

static __attribute__((noinline)) hr_at decode_slowly(hr_decoder *decoder, hr_builder *builder,
                                                     uint32_t slot, hr_at at)
{
    hr_value value;
    at = hr_json_scalar(&decoder->lexer, at, &value);
    return at && hr_decoder_put(decoder, builder, slot, &value) == HR_OK ? at : NULL;
}

HR_INLINE hr_at decode_string(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at)
{
    if (HR_LIKELY(builder->shortcut == HR_SHORTCUT_STRING && hr_builder_at(builder, slot))) {
        size_t before = builder->bytes.size;
        decoder->lexer.lone_surrogate = false;
        hr_at end = hr_json_string(&decoder->lexer, at, &builder->bytes);
        if (HR_UNLIKELY(!end))
            return NULL;
        if (HR_LIKELY(!decoder->lexer.lone_surrogate)) {
            hr_builder_end_bytes(builder);
            return end;
        }
        builder->bytes.size = before;
    }
    return decode_slowly(decoder, builder, slot, at);
}

HR_INLINE hr_at decode_number(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at)
{
    hr_value number;
    hr_at end = hr_json_short_number(at, &number);
    if (HR_UNLIKELY(builder->shortcut == HR_SHORTCUT_INT32) && end &&
        number.kind == HR_VALUE_INT64 && number.integer == (int32_t)number.integer &&
        (decoder->decoding.strict || builder->type->facts & HR_FACT_DECLARED) &&
        hr_try_store(builder, slot, HR_SHORTCUT_INT32, &number.integer, sizeof(int32_t)))
        return end;
    /* A column of doubles has to hear once that they came from text. */
    if (HR_LIKELY(end) &&
        (number.kind == HR_VALUE_INT64
             ? hr_try_integer(builder, slot, number.integer, HR_VALUE_INT64)
             : builder->shortcut == HR_SHORTCUT_DOUBLE &&
                   (builder->type->facts & HR_FACT_RESHAPED || decoder->decoding.strict) &&
                   hr_try_store(builder, slot, HR_SHORTCUT_DOUBLE, &number.real,
                                sizeof number.real)))
        return end;
    return decode_slowly(decoder, builder, slot, at);
}

static hr_at decode_nested(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at,
                           int depth);

HR_INLINE hr_at decode_value(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at,
                             int depth)
{
    if (*at == '"')
        return decode_string(decoder, builder, slot, at);
    if (*at <= '9')
        return decode_number(decoder, builder, slot, at);
    if (*at == '{' || *at == '[')
        return decode_nested(decoder, builder, slot, at, depth);
    if (memcmp(at, "null", 4) == 0 && builder->length <= slot)
        return at + 4;
    uint8_t truth = *at == 't';
    if ((memcmp(at, "true", 4) == 0) | (memcmp(at, "false", 5) == 0) &&
        hr_try_store(builder, slot, HR_SHORTCUT_BOOL, &truth, 1))
        return at + 5 - truth;
    return decode_slowly(decoder, builder, slot, at);
}

static hr_at decode_fields(hr_decoder *decoder, hr_builder *builder, hr_at at, int depth)
{
    hr_lexer *lexer = &decoder->lexer;
    uint32_t slot = builder->length++;
    decoder->cells += builder->n_children - builder->n_skipped;
    at = hr_json_space(lexer, at + 1);
    for (hr_builder **guess = &builder->first; *at != '}' || guess != &builder->first;) {
        hr_builder *field = *guess;
        if (HR_LIKELY(field && hr_key_is_at(field, at))) {
            at += field->key_size + 3;
        } else {
            hr_bytes key;
            if (!(at = hr_json_key(lexer, at, &key)) ||
                !(field = hr_decoder_field(decoder, builder, key, guess)))
                return NULL;
        }
        guess = &field->next;
        if (HR_UNLIKELY(
                !(at = decode_value(decoder, field, slot, hr_json_space(lexer, at), depth + 1))))
            return NULL;
        if (*at != ',' && *(at = hr_json_space(lexer, at)) != ',')
            break;
        at = hr_json_space(lexer, at + 1);
    }
    return hr_json_close(lexer, at, depth > 0);
}

static hr_at decode_items(hr_decoder *decoder, hr_builder *builder, hr_at at, int depth)
{
    hr_lexer *lexer = &decoder->lexer;
    hr_builder *item = builder->children[0];
    bool map = *at == '{';
    uint32_t slot = builder->items;
    at = hr_json_space(lexer, at + 1);
    while (*at != (map ? '}' : ']') || slot != builder->items) {
        if (HR_UNLIKELY(map)) {
            hr_bytes key;
            if (!(at = hr_json_key(lexer, at, &key)) ||
                !(item = hr_decoder_entry(decoder, builder, slot, key)))
                return NULL;
            at = hr_json_space(lexer, at);
        }
        if (HR_UNLIKELY(!(at = decode_value(decoder, item, slot++, at, depth + 1))))
            return NULL;
        if (*at != ',' && *(at = hr_json_space(lexer, at)) != ',')
            break;
        at = hr_json_space(lexer, at + 1);
    }
    hr_builder_end_list(builder, slot);
    if (map)
        return hr_json_close(lexer, at, true);
    return *at == ']' ? at + 1 : hr_json_expected(lexer, at, "',' or ']'");
}

static hr_value text_between(hr_at start, hr_at end)
{
    return (hr_value){.kind = HR_VALUE_JSON, .bytes = {start, (size_t)(end - start)}};
}

static hr_at decode_inside(hr_decoder *decoder, hr_builder *builder, hr_at start, int depth)
{
    hr_at end = builder->shortcut == HR_SHORTCUT_STRUCT
                    ? decode_fields(decoder, builder, start, depth)
                    : decode_items(decoder, builder, start, depth);
    if (HR_LIKELY(!end || !hr_needs_check(builder)))
        return end;
    hr_value whole = text_between(start, end);
    return hr_decoder_check(decoder, builder, &whole) == HR_OK ? end : NULL;
}

/* An object or array in a column that is not of its shape. */
static hr_at decode_whole(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at,
                          int depth)
{
    bool wanted = builder->shortcut != HR_SHORTCUT_SKIP;
    bool json = wanted && builder->type->marker == HR_MARKER_JSON;
    decoder->json.out = &builder->bytes;
    hr_at end = hr_json_transcode(&decoder->lexer, at, json ? &decoder->json : NULL, depth);
    if (end && json)
        hr_builder_end_bytes(builder);
    if (!end || json || !wanted)
        return end;
    hr_value whole = text_between(at, end);
    return hr_decoder_put(decoder, builder, slot, &whole) == HR_OK ? end : NULL;
}

static hr_at decode_nested(hr_decoder *decoder, hr_builder *builder, uint32_t slot, hr_at at,
                           int depth)
{
    bool array = *at == '[';
    hr_value wrapped;
    hr_at end = array || builder->shortcut == HR_SHORTCUT_SKIP
                    ? NULL
                    : hr_json_wrapper(&decoder->lexer, at, &wrapped);
    if (end)
        return hr_decoder_put(decoder, builder, slot, &wrapped) == HR_OK ? end : NULL;
    if (!array && HR_UNLIKELY(hr_takes_lone_item(decoder, builder, slot))) {
        if (!hr_decoder_nest(decoder, builder, slot, true) ||
            !(end = decode_nested(decoder, builder->children[0], builder->items, at, depth)))
            return NULL;
        hr_builder_end_list(builder, builder->items + 1);
        return end;
    }
    hr_shortcut shape = array ? HR_SHORTCUT_LIST : HR_SHORTCUT_STRUCT;
    if (HR_UNLIKELY(builder->shortcut != shape || !hr_builder_at(builder, slot))) {
        if (!(builder = hr_decoder_nest(decoder, builder, slot, array)))
            return NULL;
        if (builder->shortcut == HR_SHORTCUT_SKIP ||
            (builder->shortcut != shape && (array || builder->type->kind != HR_KIND_MAP)))
            return decode_whole(decoder, builder, slot, at, depth);
    }
    return decode_inside(decoder, builder, at, depth);
}

hr_at hr_decode_json(hr_decoder *decoder, hr_at at)
{
    return decode_inside(decoder, decoder->root, at, 0);
}
