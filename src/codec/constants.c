/* Gives each document of a block the block's constant columns. A document's own field stays. */
#include "codec/decoder.h"

#include "codec/bson_read.h"
#include "codec/fit.h"

static hr_status put_constant(hr_decoder *decoder, const hr_type *type,
                              const struct ArrowArray *array, uint32_t row)
{
    hr_builder *field =
        hr_decoder_field(decoder, decoder->root, hr_text_bytes(type->name), &decoder->skip.next);
    if (!field)
        return decoder->err->status;
    if (field->shortcut == HR_SHORTCUT_SKIP || field->length > row)
        return HR_OK;
    /* The column's type says more than one of its values, which may be null. */
    if (field->type->kind == HR_KIND_NULL && !decoder->decoding.strict) {
        hr_type_free(decoder->type);
        decoder->type = NULL;
        if (!hr_builder_retype(field, type))
            return hr_no_memory(decoder->err);
    }
    hr_value value;
    hr_value_at(&value, type, array, 0);
    bool stored = false;
    if (value.kind != HR_VALUE_NULL && hr_type_equal(field->type, type)) {
        if (!hr_builder_seek(field, row, 1))
            return hr_no_memory(decoder->err);
        HR_TRY(hr_fit(field, &value, &decoder->json, &stored, decoder->err));
    }
    return stored ? HR_OK : hr_decoder_put(decoder, field, row, &value);
}

static bool has_member(hr_decoder *decoder, hr_bytes document, const char *name)
{
    hr_value value;
    hr_at at = document.data;
    return decoder->dialect == HR_DIALECT_BSON
               ? hr_bson_find(document, name, &value)
               : hr_json_enter(&decoder->lexer, &at, name) == HR_OK && at;
}

/* Opens the column's last document again. */
static hr_status extend_document(hr_decoder *decoder, const hr_batch *constants, hr_bytes document,
                                 uint32_t row)
{
    hr_builder *column = decoder->root->children[0];
    hr_buf *out = &column->bytes;
    HR_TRY(hr_buf_status(out, decoder->err));
    size_t start = row ? (size_t)hr_load_int(column->slots, sizeof row, row - 1) : 0;
    bool json = column->type->marker == HR_MARKER_JSON;
    hr_writer writer = {.out = out, .syntax = json ? HR_SYNTAX_JSON : HR_SYNTAX_BSON};
    for (out->size--; json && strchr(" \t\r\n", out->data[out->size - 1]);)
        out->size--;
    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < constants->type->n_children; i++) {
        const hr_type *type = constants->type->children[i];
        if (has_member(decoder, document, type->name))
            continue;
        hr_value value;
        hr_value_at(&value, type, constants->array.children[i], 0);
        if ((rc = hr_write_key(&writer, hr_text_bytes(type->name), decoder->err)) == HR_OK)
            rc = hr_write_value(&writer, &value, decoder->err);
    }
    hr_write_close(&writer, false, start);
    hr_writer_free(&writer);
    column->length--;
    hr_builder_end_bytes(column);
    return rc;
}

hr_status hr_decoder_add_constants(hr_decoder *decoder, const hr_batch *constants,
                                   hr_bytes document, uint32_t row)
{
    if (hr_type_is_documents(decoder->root->type))
        return extend_document(decoder, constants, document, row);
    for (size_t i = 0; i < constants->type->n_children; i++)
        HR_TRY(
            put_constant(decoder, constants->type->children[i], constants->array.children[i], row));
    return HR_OK;
}
