/* One task's rows to staged files. Where a file has one schema, a wider one starts a new file.
 */
#include <stdio.h>

#include "base/json.h"
#include "codec/conform.h"
#include "connector/files/pieces.h"

/* Most widenings come early. Holding more than this costs more than it saves. */
#define MOST_HELD (16 * HR_MIB)

struct hr_piece_writer {
    const hr_stage *stage;
    const hr_format_ops *format;
    const hr_task *task;
    json_t *pieces;

    /* The piece in hand. Its batches are held until its file is opened. */
    hr_type *type, *stored;
    hr_batch **held;
    size_t n_held, held_bytes;
    int64_t rows;
    void *file;
    char name[64];
};

hr_status hr_stored_type(hr_type **out, const hr_format_ops *format, const hr_type *type,
                         hr_error *err)
{
    if (format->storable)
        return format->storable(out, type, err);
    *out = hr_type_hold(type);
    return HR_OK;
}

hr_status hr_write_conformed(const hr_format_ops *format, void *file, const hr_batch *batch,
                             const hr_type *type, hr_error *err)
{
    hr_batch *conformed;
    HR_TRY(hr_conform(&conformed, batch, type, err));
    hr_status rc = format->write(file, conformed, err);
    hr_batch_free(conformed);
    return rc;
}

hr_piece_writer *hr_piece_writer_new(const hr_stage *stage, const hr_task *task)
{
    hr_piece_writer *w = malloc(sizeof *w);
    if (w)
        *w = (hr_piece_writer){
            .stage = stage, .format = stage->target->format, .task = task, .pieces = json_array()};
    return w;
}

static void drop_held(hr_piece_writer *w)
{
    for (size_t i = 0; i < w->n_held; i++)
        hr_batch_free(w->held[i]);
    free(w->held);
    w->held = NULL;
    w->n_held = w->held_bytes = 0;
}

static void drop_piece(hr_piece_writer *w)
{
    drop_held(w);
    if (w->file)
        w->format->destroy(w->file);
    hr_type_free(w->stored);
    w->file = w->stored = NULL;
    w->rows = 0;
}

void hr_piece_writer_free(hr_piece_writer *w)
{
    if (!w)
        return;
    drop_piece(w);
    hr_type_free(w->type);
    json_decref(w->pieces);
    free(w);
}

static hr_status open_file(hr_piece_writer *w, hr_error *err)
{
    snprintf(w->name, sizeof w->name, ".%lld-%s-%zu", (long long)hr_task_index(w->task),
             hr_task_attempt(w->task), json_array_size(w->pieces));
    if (w->type)
        HR_TRY(hr_stored_type(&w->stored, w->format, w->type, err));
    hr_path path;
    hr_part part = hr_stage_part(w->stage, w->name, w->stored, &path);
    HR_TRY(w->format->create(&w->file, &part, err));
    for (size_t i = 0; i < w->n_held; i++) {
        HR_TRY(hr_write_conformed(w->format, w->file, w->held[i], w->stored, err));
        hr_batch_free(w->held[i]);
        w->held[i] = NULL;
    }
    drop_held(w);
    return HR_OK;
}

static hr_status end_piece(hr_piece_writer *w, hr_error *err)
{
    if (w->n_held)
        HR_TRY(open_file(w, err));
    if (w->file)
        HR_TRY(w->format->finish(w->file, err));
    uint64_t fingerprint = w->stored ? hr_type_fingerprint(w->stored) : 0;
    json_t *piece = json_pack("{ss* sI sI}", "file", w->file ? w->name : NULL, "rows",
                              (json_int_t)w->rows, "type", (json_int_t)fingerprint);
    drop_piece(w);
    return json_array_append_new(w->pieces, piece) == 0 ? HR_OK : hr_no_memory(err);
}

static hr_status write_typed(hr_piece_writer *w, const hr_batch *batch, hr_error *err)
{
    bool committed_to_type = w->file || (w->rows && !w->n_held);
    if (committed_to_type && !hr_type_equal(w->type, batch->type))
        HR_TRY(end_piece(w, err));
    hr_type_free(w->type);
    w->type = hr_type_hold(batch->type);
    if (w->file)
        return hr_write_conformed(w->format, w->file, batch, w->stored, err);
    if (!w->type->n_children)
        return HR_OK;
    hr_batch **slot = HR_PUSH(w->held, w->n_held);
    if (!slot)
        return hr_no_memory(err);
    *slot = hr_batch_hold(batch);
    w->held_bytes += hr_batch_bytes(batch);
    size_t room = HR_MIN(w->stage->target->context->writer_bytes, MOST_HELD);
    return w->held_bytes < room ? HR_OK : open_file(w, err);
}

hr_status hr_piece_writer_write(hr_piece_writer *w, const hr_batch *batch, hr_error *err)
{
    if (!w->format->one_schema && !w->file)
        HR_TRY(open_file(w, err));
    HR_TRY(w->format->one_schema ? write_typed(w, batch, err)
                                 : w->format->write(w->file, batch, err));
    w->rows += hr_batch_rows(batch);
    return HR_OK;
}

hr_status hr_piece_writer_finish(hr_piece_writer *w, hr_buf *receipt, hr_error *err)
{
    if (w->rows)
        HR_TRY(end_piece(w, err));
    return hr_json_dump(receipt, w->pieces, err);
}
