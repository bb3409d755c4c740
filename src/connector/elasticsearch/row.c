#include "connector/elasticsearch/row.h"

#include "base/utf8.h"

hr_status hr_search_row_init(hr_search_row *self, const hr_search_sink *sink, hr_error *err)
{
    size_t n_keys = json_array_size(sink->client.context->key);
    *self = (hr_search_row){
        .sink = sink,
        .labels = calloc(HR_SEARCH_ROLE_FIELD + n_keys, sizeof *self->labels),
        .n_keys = n_keys,
        .writer = {.syntax = HR_SYNTAX_PLAIN_JSON, .lenient = true},
        .omit_nulls = hr_option_flag(sink->client.options, "omit_nulls"),
        .nan_as_null = hr_option_flag(sink->client.options, "nan_as_null"),
    };
    return self->labels ? HR_OK : hr_no_memory(err);
}

void hr_search_row_clear(hr_search_row *self)
{
    for (size_t i = 0; self->labels && i < HR_SEARCH_ROLE_FIELD + self->n_keys; i++)
        hr_buf_free(&self->labels[i].text);
    for (size_t i = 0; i < self->n_formats; i++)
        if (self->formats[i].dates)
            hr_search_dates_free(self->formats[i].dates);
    free(self->labels);
    free(self->formats);
    free(self->columns);
    hr_buf_free(&self->document);
    hr_buf_free(&self->keys);
    hr_buf_free(&self->whole);
    hr_buf_free(&self->json);
    hr_writer_free(&self->writer);
}

static ptrdiff_t key_named(const hr_search_row *self, hr_bytes name)
{
    const json_t *keys = self->sink->client.context->key;
    for (size_t i = 0; i < self->n_keys; i++)
        if (hr_bytes_equal(name, hr_text_bytes(json_string_value(json_array_get(keys, i)))))
            return (ptrdiff_t)i;
    return -1;
}

static hr_status require(const hr_type *type, const json_t *names, const char *option,
                         hr_error *err)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        if (hr_type_find(type, name, 0) < 0)
            return hr_fail(err, HR_USAGE, "%s has \"%s\", which is no column of the rows", option,
                           name);
    }
    return HR_OK;
}

hr_status hr_search_row_bind(hr_search_row *self, const hr_batch *batch, hr_error *err)
{
    const hr_type *type = batch->type;
    self->batch = batch;
    free(self->columns);
    self->columns = NULL;
    self->n_columns = self->keys.size = 0;
    if (hr_type_is_documents(type))
        return HR_OK;
    HR_TRY(require(type, self->sink->client.context->key, "the key", err));
    HR_TRY(require(type, self->sink->source_fields, "source_fields", err));
    if (!(self->columns = calloc(type->n_children + 1, sizeof *self->columns)))
        return hr_no_memory(err);
    for (; self->n_columns < type->n_children; self->n_columns++) {
        hr_bytes name = hr_text_bytes(type->children[self->n_columns]->name);
        size_t start = self->keys.size;
        hr_write_json_string(&self->keys, name);
        hr_buf_byte(&self->keys, ':');
        self->columns[self->n_columns] = (struct hr_search_column){
            hr_search_role_of(self->sink, name), key_named(self, name), start, self->keys.size};
    }
    return hr_buf_status(&self->keys, err);
}

hr_status hr_search_row_spell(hr_search_row *self, const hr_value *value, hr_lexer *lexer,
                              hr_error *err)
{
    hr_buf *out = value ? &self->json : &self->whole;
    hr_writer writer = {.out = out, .scratch = self->writer.scratch, .lenient = true};
    out->size = 0;
    hr_status rc = value ? hr_write_value(&writer, value, err)
                         : hr_encode_row(&writer, self->batch, self->row, err);
    self->writer.scratch = writer.scratch;
    HR_TRY(rc);
    if (!hr_buf_reserve(out, 1 + HR_BLOCK_PADDING) || out->failed)
        return hr_no_memory(err);
    memset(out->data + out->size, '}', 1 + HR_BLOCK_PADDING);
    *lexer = (hr_lexer){.end = out->data + out->size + 1, .err = err};
    return HR_OK;
}

static hr_status set_label(hr_search_row *self, hr_search_label *label, const hr_value *value,
                           hr_error *err);

static hr_at label_from_json(hr_search_row *self, hr_search_label *label, hr_lexer *lexer, hr_at at)
{
    hr_value value;
    hr_at end = *at == '{' ? hr_json_wrapper(lexer, at, &value) : NULL;
    label->any_kind = true;
    if (!end && (*at == '{' || *at == '[')) {
        end = hr_json_transcode(lexer, at, NULL, 1);
        label->kind = HR_VALUE_STRUCT;
        label->text.size = 0;
        hr_buf_put(&label->text, at, end ? (size_t)(end - at) : 0);
        return end;
    }
    end = end ? end : hr_json_scalar(lexer, at, &value);
    return end && set_label(self, label, &value, lexer->err) == HR_OK ? end : NULL;
}

/* A scalar's text is what plain JSON has, without its quotes. A nested value keeps its types. */
static hr_status set_label(hr_search_row *self, hr_search_label *label, const hr_value *value,
                           hr_error *err)
{
    hr_buf *text = &label->text;
    text->size = 0;
    label->kind = value->kind == HR_VALUE_MISMARKED ? HR_VALUE_STRING : value->kind;
    if (label->kind == HR_VALUE_STRING) {
        if (!hr_utf8_valid(value->bytes.data, value->bytes.size))
            return hr_fail(err, HR_DATA, "an id, index or routing is not UTF-8");
        hr_buf_put(text, value->bytes.data, value->bytes.size);
    } else if (value->kind == HR_VALUE_JSON || value->kind >= HR_VALUE_STRUCT) {
        hr_lexer lexer;
        HR_TRY(hr_search_row_spell(self, value, &lexer, err));
        hr_at end = label_from_json(self, label, &lexer, self->json.data);
        label->any_kind = value->kind == HR_VALUE_JSON;
        hr_lexer_free(&lexer);
        return end ? hr_buf_status(text, err) : err->status;
    } else if (value->kind != HR_VALUE_NULL) {
        hr_writer writer = {.out = text, .syntax = HR_SYNTAX_PLAIN_JSON};
        HR_TRY(hr_write_json_scalar(&writer, value, err));
        if (!text->failed && *text->data == '"')
            memmove(text->data, text->data + 1, text->size -= 2);
    }
    return hr_buf_status(text, err);
}

static hr_status label_document(hr_search_row *self, hr_error *err)
{
    hr_lexer lexer;
    HR_TRY(hr_search_row_spell(self, NULL, &lexer, err));
    hr_at at = self->whole.data + 1;
    for (hr_bytes name; at && *at != '}';) {
        if (!(at = hr_json_key(&lexer, at + (*at == ','), &name)))
            break;
        hr_search_role role = hr_search_role_of(self->sink, name);
        ptrdiff_t key = key_named(self, name);
        if (key >= 0 &&
            !label_from_json(self, &self->labels[HR_SEARCH_ROLE_FIELD + key], &lexer, at))
            at = NULL;
        else if (role < HR_SEARCH_ROLE_FIELD)
            at = label_from_json(self, &self->labels[role], &lexer, at);
        else
            at = hr_json_transcode(&lexer, at, NULL, 1);
    }
    hr_lexer_free(&lexer);
    return at ? HR_OK : err->status;
}

hr_status hr_search_row_label(hr_search_row *self, int64_t row, hr_error *err)
{
    self->row = row;
    for (size_t i = 0; i < HR_SEARCH_ROLE_FIELD + self->n_keys; i++) {
        self->labels[i].kind = HR_VALUE_NULL;
        self->labels[i].text.size = 0;
        self->labels[i].any_kind = false;
    }
    if (!self->columns)
        return label_document(self, err);
    for (size_t i = 0; i < self->n_columns; i++) {
        const struct hr_search_column *column = &self->columns[i];
        if (column->role >= HR_SEARCH_ROLE_FIELD && column->key < 0)
            continue;
        const hr_type *type = self->batch->type->children[i];
        hr_search_label *labels[] = {
            column->role < HR_SEARCH_ROLE_FIELD ? &self->labels[column->role] : NULL,
            column->key >= 0 ? &self->labels[HR_SEARCH_ROLE_FIELD + column->key] : NULL};
        hr_value value;
        hr_value_at(&value, type, self->batch->array.children[i], row);
        for (size_t j = 0; j < HR_COUNT(labels); j++) {
            if (!labels[j])
                continue;
            HR_TRY(set_label(self, labels[j], &value, err));
            labels[j]->any_kind |= type->kind == HR_KIND_UNION;
        }
    }
    return HR_OK;
}
