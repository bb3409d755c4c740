/* Compaction's first half: runs of small segments become one file each, with rows in their order.
 */
#include "column/lattice.h"
#include "connector/features/compact.h"
#include "connector/features/segments.h"
#include "connector/features/state.h"

#define LARGEST_MERGE ((int64_t)(128 * HR_MIB))

typedef struct merger {
    const hr_stage *stage;
    json_t *merges;
    /* The run of segments in hand. */
    const char *key;
    const json_t *version;
    json_t *pieces;
    hr_type *type;
    int64_t bytes;
} merger;

static hr_status read_type(hr_type **out, const hr_stage *stage, const hr_file *file, hr_error *err)
{
    const hr_format_ops *format = stage->target->format;
    hr_context *context = stage->target->context;
    hr_piece piece = {
        .store = stage->store, .context = context, .format = format, .file = *file, .end = -1};
    hr_scan scan = {.limit = -1, .block_bytes = context->block_bytes, .types_only = true};
    hr_block block = {0};
    void *reader = NULL;
    hr_status rc = format->open(&reader, &piece, &scan, NULL, err);
    if (rc == HR_OK && (rc = format->next(reader, &block, err)) == HR_OK)
        *out = hr_type_hold(block.batch->type);
    hr_batch_free(block.batch);
    if (reader)
        format->close(reader);
    return rc;
}

/* Only files whose shared columns have the same types are merged, so that no value is converted. */
static bool agree(const hr_type *a, const hr_type *b)
{
    for (size_t i = 0; i < a->n_children; i++) {
        const hr_type *own = a->children[i];
        ptrdiff_t at = hr_type_find(b, own->name, i);
        if (at >= 0 && own->kind != HR_KIND_NULL && b->children[at]->kind != HR_KIND_NULL &&
            !hr_type_equal(own, b->children[at]))
            return false;
    }
    return true;
}

static hr_status write_merge(merger *m, hr_error *err)
{
    json_t *files;
    HR_TRY(hr_pieces_complete(&files, m->stage, m->pieces, m->type, err));
    json_t *merge = json_pack("{ss sO s[]}", "feature", m->key, "file",
                              json_object_get(json_array_get(files, 0), "file"), "replaces");
    json_decref(files);
    int failed = 0;
    for (size_t i = 0; i < json_array_size(m->pieces); i++)
        failed |= json_array_append(json_object_get(merge, "replaces"),
                                    json_object_get(json_array_get(m->pieces, i), "file"));
    return json_array_append_new(m->merges, merge) || failed ? hr_no_memory(err) : HR_OK;
}

static hr_status end_run(merger *m, hr_error *err)
{
    hr_status rc = json_array_size(m->pieces) > 1 ? write_merge(m, err) : HR_OK;
    json_array_clear(m->pieces);
    hr_type_free(m->type);
    m->type = NULL;
    m->bytes = 0;
    return rc;
}

static hr_status join_run(merger *m, const json_t *segment, const hr_file *file,
                          const hr_type *type, hr_error *err)
{
    const json_t *version = json_object_get(segment, "version");
    if (m->type && (!json_equal(version, m->version) || m->bytes + file->size > LARGEST_MERGE ||
                    !agree(m->type, type)))
        HR_TRY(end_run(m, err));
    hr_type *joined = hr_schema_join(m->type, type);
    hr_type_free(m->type);
    m->type = joined;
    m->version = version;
    m->bytes += file->size;
    json_t *piece = json_pack("{sO sI}", "file", json_object_get(segment, "file"), "rows",
                              (json_int_t)hr_segment_rows(segment));
    return json_array_append_new(m->pieces, piece) || !joined ? hr_no_memory(err) : HR_OK;
}

static hr_status add_segment(merger *m, const json_t *segment, hr_error *err)
{
    hr_path path = hr_path_join(m->stage->staging.text, hr_json_text(segment, "file"));
    hr_file file;
    HR_TRY(hr_check_cancel(m->stage->target->context, err));
    HR_TRY(hr_store_stat(m->stage->store, path.text, &file, err));
    if (file.kind != HR_FILE_REGULAR)
        return hr_fail(err, HR_IO, "the segment %s is gone; if another compaction ran, try again",
                       hr_json_text(segment, "file"));
    if (file.size > LARGEST_MERGE / 2)
        return end_run(m, err);
    hr_type *type = NULL;
    HR_TRY(read_type(&type, m->stage, &file, err));
    hr_status rc = join_run(m, segment, &file, type, err);
    hr_type_free(type);
    return rc;
}

static hr_status merge_features(merger *m, const json_t *state, const char *only, hr_error *err)
{
    json_t *feature;
    json_object_foreach (json_object_get(state, "features"), m->key, feature) {
        const json_t *segments = json_object_get(feature, "segments");
        if (only && strcmp(only, m->key) != 0)
            continue;
        for (size_t i = 0; i < json_array_size(segments); i++)
            HR_TRY(add_segment(m, json_array_get(segments, i), err));
        HR_TRY(end_run(m, err));
    }
    return HR_OK;
}

hr_status hr_merge_segments(const hr_log *log, int64_t *merged, int64_t *written, hr_error *err)
{
    json_t *state;
    HR_TRY(hr_state_load(&state, log, err));
    char run[HR_NONCE_SIZE];
    hr_nonce(run);
    hr_target target = hr_segments_target(log, NULL);
    hr_stage stage = hr_segments_stage(log, &target, run);
    merger m = {.stage = &stage, .merges = json_array(), .pieces = json_array()};
    hr_status rc = hr_segments_begin(&stage, err);
    if (rc == HR_OK)
        rc = merge_features(&m, state, log->feature, err);
    *written = (int64_t)json_array_size(m.merges);
    if (rc == HR_OK && *written && (rc = hr_segments_secure(&stage, m.merges, err)) == HR_OK)
        rc = hr_state_commit(log, run, hr_json_integer(state, "commit"),
                             json_pack("{ss sO}", "operation", "compact", "merges", m.merges), err);
    else
        hr_segments_discard(&stage);
    *merged = 0;
    for (size_t i = 0; i < json_array_size(m.merges); i++)
        *merged +=
            (int64_t)json_array_size(json_object_get(json_array_get(m.merges, i), "replaces"));
    hr_type_free(m.type);
    json_decref(m.pieces);
    json_decref(m.merges);
    json_decref(state);
    return rc;
}
