/* The first half of a commit: brings the staged pieces to the final schema, or joins them. */
#include "base/json.h"
#include "connector/files/pieces.h"

#define COPY_BYTES (4 * HR_MIB)
#define ROWS_OF_NULLS ((int64_t)1 << 16)

/* A new file, made of the pieces from `first` up to `end`. */
typedef struct rewrite {
    size_t first, end;
    char name[1 + HR_NONCE_SIZE];
} rewrite;

typedef struct completion {
    const hr_stage *stage;
    const hr_format_ops *format;
    const json_t *pieces;
    hr_type *type;
    uint64_t fingerprint; /* of `type` */
    rewrite *rewrites;
    size_t n_rewrites;
} completion;

hr_status hr_find_staged(const hr_stage *stage, const char *name, hr_path *path, hr_file *out,
                         hr_error *err)
{
    *path = hr_path_join(stage->staging.text, name);
    HR_TRY(hr_store_stat(stage->store, path->text, out, err));
    if (out->kind != HR_FILE_REGULAR)
        return hr_fail(err, HR_IO, "the job's staged files were removed; run it again");
    return HR_OK;
}

static bool is_final(const completion *c, const json_t *piece)
{
    return hr_json_text(piece, "file") &&
           (!c->format->one_schema || (uint64_t)hr_json_integer(piece, "type") == c->fingerprint);
}

static hr_status copy_nulls(const completion *c, int64_t rows, void *file, hr_error *err)
{
    if (!c->type->n_children)
        return hr_fail(err, HR_DATA,
                       "the rows have no fields, and a %s file needs a column; write JSON instead",
                       c->format->name);
    for (; rows > 0; rows -= ROWS_OF_NULLS) {
        hr_batch *nulls;
        HR_TRY(hr_batch_of_nulls(&nulls, c->type, HR_MIN(rows, ROWS_OF_NULLS), err));
        hr_status rc = c->format->write(file, nulls, err);
        hr_batch_free(nulls);
        HR_TRY(rc);
    }
    return HR_OK;
}

static hr_status copy_rows(const completion *c, const json_t *json, void *file, hr_error *err)
{
    if (!hr_json_text(json, "file"))
        return copy_nulls(c, hr_json_integer(json, "rows"), file, err);
    hr_context *context = c->stage->target->context;
    hr_path path;
    hr_piece piece = {.store = c->stage->store,
                      .context = context,
                      .format = c->format,
                      .name = "a staged file",
                      .compression =
                          c->format->compresses_itself ? NULL : c->stage->target->compression,
                      .end = -1};
    HR_TRY(hr_find_staged(c->stage, hr_json_text(json, "file"), &path, &piece.file, err));
    if (c->format->copy)
        return c->format->copy(file, &piece, is_final(c, json), err);
    hr_scan scan = {.limit = -1, .block_bytes = HR_MIN(COPY_BYTES, context->writer_bytes)};
    void *reader = NULL;
    hr_status rc = c->format->open(&reader, &piece, &scan, NULL, err);
    while (rc == HR_OK && (rc = hr_check_cancel(context, err)) == HR_OK) {
        hr_block block = {0};
        if ((rc = c->format->next(reader, &block, err)) != HR_OK || block.kind == HR_BLOCK_END)
            break;
        rc = hr_write_conformed(c->format, file, block.batch, c->type, err);
        hr_batch_free(block.batch);
    }
    if (reader)
        c->format->close(reader);
    return rc;
}

static hr_status write_rows(const completion *c, const rewrite *job, hr_error *err)
{
    hr_path path;
    hr_part part = hr_stage_part(c->stage, job->name, c->type, &path);
    void *file = NULL;
    hr_status rc = c->format->create(&file, &part, err);
    for (size_t i = job->first; rc == HR_OK && i < job->end; i++)
        rc = copy_rows(c, json_array_get(c->pieces, i), file, err);
    if (rc == HR_OK)
        rc = c->format->finish(file, err);
    if (file)
        c->format->destroy(file);
    return rc;
}

static hr_status copy_bytes(const hr_stage *stage, const json_t *piece, hr_output *output,
                            hr_buf *bytes, hr_error *err)
{
    hr_path path;
    hr_file file;
    HR_TRY(hr_find_staged(stage, hr_json_text(piece, "file"), &path, &file, err));
    for (int64_t at = 0; at < file.size; at += COPY_BYTES) {
        bytes->size = 0;
        HR_TRY(hr_check_cancel(stage->target->context, err));
        HR_TRY(hr_store_read_range(stage->store, &file, at,
                                   HR_MIN(at + (int64_t)COPY_BYTES, file.size), bytes, err));
        HR_TRY(stage->store->arrow->output_write(output, hr_buf_bytes(bytes), err));
    }
    return HR_OK;
}

/* Compressed streams, too, may follow one another in a file. */
static hr_status join_bytes(const completion *c, const rewrite *job, hr_error *err)
{
    const hr_store *store = c->stage->store;
    hr_output *output;
    HR_TRY(store->arrow->output_open(
        &output, store->fs, hr_path_join(c->stage->staging.text, job->name).text, NULL, err));
    hr_buf bytes = {0};
    hr_status rc = HR_OK;
    for (size_t i = job->first; rc == HR_OK && i < job->end; i++)
        rc = copy_bytes(c->stage, json_array_get(c->pieces, i), output, &bytes, err);
    if (rc == HR_OK)
        rc = store->arrow->output_finish(output, err);
    store->arrow->output_close(output);
    hr_buf_free(&bytes);
    return rc;
}

static hr_status run_rewrite(void *user, size_t index, hr_error *err)
{
    const completion *c = user;
    const rewrite *job = &c->rewrites[index];
    bool join = !c->format->one_schema && job->first < job->end;
    return join ? join_bytes(c, job, err) : write_rows(c, job, err);
}

static hr_status name_files(completion *c, json_t *names, hr_error *err)
{
    size_t first = 0, count = json_array_size(c->pieces);
    do {
        size_t end = c->stage->is_file ? count : HR_MIN(first + 1, count);
        const json_t *piece = json_array_get(c->pieces, first);
        const char *name = hr_json_text(piece, "file");
        if (end != first + 1 || !is_final(c, piece)) {
            rewrite *job = HR_PUSH(c->rewrites, c->n_rewrites);
            if (!job)
                return hr_no_memory(err);
            *job = (rewrite){.first = first, .end = end, .name = "."};
            hr_nonce(job->name + 1);
            name = job->name;
        }
        if (json_array_append_new(names, json_string(name)) != 0)
            return hr_no_memory(err);
        first = end;
    } while (first < count);
    return HR_OK;
}

hr_status hr_pieces_complete(json_t **names, const hr_stage *stage, const json_t *pieces,
                             const hr_type *type, hr_error *err)
{
    hr_context *context = stage->target->context;
    completion c = {.stage = stage, .format = stage->target->format, .pieces = pieces};
    if (c.format->one_schema)
        HR_TRY(hr_stored_type(&c.type, c.format, type, err));
    c.fingerprint = c.type ? hr_type_fingerprint(c.type) : 0;
    *names = json_array();
    hr_status rc = name_files(&c, *names, err);
    if (rc == HR_OK && c.n_rewrites)
        rc = context->parallel_for(context, c.n_rewrites, run_rewrite, &c, err);
    if (rc != HR_OK) {
        json_decref(*names);
        *names = NULL;
    }
    hr_type_free(c.type);
    free(c.rewrites);
    return rc;
}
