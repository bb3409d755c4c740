#include "support.h"

#include "codec/encode.h"

uint32_t random_below(uint32_t bound)
{
    static uint64_t state = 0x9E3779B97F4A7C15u;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(state >> 33) % bound;
}

hr_block block_of(hr_block_kind kind, hr_bytes bytes)
{
    uint8_t *copy = malloc(bytes.size + HR_BLOCK_PADDING);
    memcpy(copy, bytes.data, bytes.size);
    memset(copy + bytes.size, '1', HR_BLOCK_PADDING);
    return (hr_block){.kind = kind, .data = {copy, bytes.size}, .release = free, .owner = copy};
}

hr_status decode_bytes(hr_batch **out, hr_block_kind kind, hr_bytes bytes, hr_decoding decoding,
                       hr_error *err)
{
    decoding.most_cells = SIZE_MAX;
    hr_block block = block_of(kind, bytes);
    hr_documents documents = hr_documents_of(&block);
    hr_decoder *decoder = hr_decoder_new(&decoding);
    hr_decoded decoded;
    hr_status rc = hr_decode(decoder, &documents, INT64_MAX, NULL, &decoded, err);
    *out = decoded.batch;
    if (rc == HR_OK && decoded.n_faults && decoding.on_error != HR_ON_ERROR_REJECT) {
        rc = hr_fail(err, HR_DATA, "%s", decoded.faults[0].reason);
        hr_batch_free(*out);
        *out = NULL;
    }
    hr_decoder_free(decoder);
    free(block.owner);
    return rc;
}

hr_batch *decode_lines(const char *lines)
{
    hr_error err;
    hr_batch *batch;
    OK(decode_bytes(&batch, HR_BLOCK_JSON_LINES, hr_text_bytes(lines), (hr_decoding){0}, &err));
    return batch;
}

const char *type_text(const hr_type *type)
{
    static hr_buf text;
    text.size = 0;
    for (size_t i = 0; i < type->n_children; i++) {
        hr_buf_text(&text, i ? ", " : "");
        hr_type_print_field(type->children[i], &text);
    }
    return hr_buf_string(&text);
}

const char *rows_text(const hr_batch *batch)
{
    static hr_buf text;
    hr_error err;
    text.size = 0;
    OK(hr_encode_json_lines(&text, batch, false, &err));
    return hr_buf_string(&text);
}
