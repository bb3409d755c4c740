/* Parquet files, through the bridge. */
#include "connector/files/planner.h"

typedef struct reader {
    const hr_arrow *arrow;
    hr_parquet_reader *file;
    const hr_row_group *groups;
    int n_groups;
    struct ArrowSchema schema;
    int64_t row, end_row; /* in the file */
    bool counting, started;
} reader;

static hr_status read_footer(reader *r, const hr_piece *piece, hr_error *err)
{
    *r = (reader){.arrow = piece->store->arrow};
    return r->arrow->parquet_open(&r->file, piece->store->fs, &piece->file, &r->groups,
                                  &r->n_groups, err);
}

static hr_status parquet_cut(const hr_piece *whole, const hr_scan *scan, hr_planner *planner,
                             hr_error *err)
{
    (void)scan;
    reader r;
    HR_TRY(read_footer(&r, whole, err));
    hr_piece piece = *whole;
    hr_status rc;
    do {
        int64_t bytes = 0, rows = 0, room = hr_planner_room(planner);
        for (piece.end = piece.start; piece.end < r.n_groups && bytes < room; piece.end++) {
            bytes += r.groups[piece.end].bytes;
            rows += r.groups[piece.end].rows;
        }
        rc = hr_planner_add(planner, &piece, bytes, rows, err);
        piece.start = piece.end;
    } while (rc == HR_OK && piece.start < r.n_groups);
    r.arrow->parquet_close(r.file);
    return rc;
}

static hr_status parquet_open(void **out, const hr_piece *piece, const hr_scan *scan,
                              hr_buffers *buffers, hr_error *err)
{
    (void)buffers;
    reader *r = *out = malloc(sizeof *r);
    if (!r)
        return hr_no_memory(err);
    HR_TRY(read_footer(r, piece, err));
    int end = piece->end < 0 ? r->n_groups : (int)HR_MIN(piece->end, r->n_groups);
    int start = (int)HR_MIN(piece->start, end);
    r->counting = scan->columns && !scan->n_columns && !scan->filter && !scan->types_only;
    if (scan->types_only)
        end = start;
    for (int i = 0; i < end; i++) {
        r->row += i < start ? r->groups[i].rows : 0;
        r->end_row += r->groups[i].rows;
    }
    return r->counting ? HR_OK
                       : r->arrow->parquet_select(r->file, scan, start, end, &r->schema, err);
}

static hr_status read_batch(reader *r, hr_batch **out, hr_error *err)
{
    if (r->row == r->end_row) {
        hr_type *type;
        HR_TRY(hr_type_import(&type, &r->schema, err));
        hr_status rc = hr_batch_of_nulls(out, type, 0, err);
        hr_type_free(type);
        return rc;
    }
    struct ArrowArray array;
    HR_TRY(r->arrow->parquet_read(r->file, &array, err));
    if (!array.release)
        return hr_fail(err, HR_DATA, "it holds fewer rows than its footer says; it is damaged");
    return hr_batch_import(out, &r->schema, &array, err);
}

static hr_status parquet_next(void *state, hr_block *out, hr_error *err)
{
    reader *r = state;
    if (r->started && r->row >= r->end_row)
        return HR_OK;
    r->started = true;
    if (r->counting) {
        *out = (hr_block){.kind = HR_BLOCK_COUNT, .rows = r->end_row - r->row, .position = r->row};
        r->row = r->end_row;
        return HR_OK;
    }
    HR_TRY(read_batch(r, &out->batch, err));
    out->kind = HR_BLOCK_BATCH;
    out->position = r->row;
    r->row += hr_batch_rows(out->batch);
    return HR_OK;
}

static void parquet_close(void *state)
{
    reader *r = state;
    if (r->schema.release)
        r->schema.release(&r->schema);
    r->arrow->parquet_close(r->file);
    free(r);
}

/* Parquet has no group without fields, so such objects are kept as the JSON text "{}". */
static hr_type *without_empty_structs(const hr_type *type)
{
    if (type->kind == HR_KIND_STRUCT && !type->n_children)
        return hr_type_mark(hr_type_new(type->name, "u"), HR_MARKER_JSON, 0);
    if (!type->n_children)
        return hr_type_hold(type);
    hr_type *copy = hr_type_clone(type, NULL);
    for (size_t i = 0; i < type->n_children; i++)
        copy = hr_type_add(copy, without_empty_structs(type->children[i]));
    return copy;
}

static hr_status parquet_storable(hr_type **out, const hr_type *type, hr_error *err)
{
    *out = type->n_children ? without_empty_structs(type) : hr_type_hold(type);
    return *out ? HR_OK : hr_no_memory(err);
}

typedef struct writer {
    const hr_arrow *arrow;
    hr_parquet_writer *file;
} writer;

static hr_status parquet_create(void **out, const hr_part *part, hr_error *err)
{
    writer *w = *out = malloc(sizeof *w);
    if (!w)
        return hr_no_memory(err);
    *w = (writer){.arrow = part->store->arrow};
    struct ArrowSchema schema;
    HR_TRY(hr_type_export(part->type, &schema, err));
    return w->arrow->parquet_create(&w->file, part->store->fs, part->path, &schema,
                                    part->compression, part->memory, err);
}

static hr_status parquet_write(void *state, const hr_batch *batch, hr_error *err)
{
    writer *w = state;
    struct ArrowArray array;
    HR_TRY(hr_batch_export(batch, NULL, &array, err));
    return w->arrow->parquet_write(w->file, &array, err);
}

static hr_status parquet_finish(void *state, hr_error *err)
{
    writer *w = state;
    return w->arrow->parquet_finish(w->file, err);
}

static void parquet_destroy(void *state)
{
    writer *w = state;
    w->arrow->parquet_destroy(w->file);
    free(w);
}

const hr_format_ops hr_parquet_format = {
    .name = "parquet",
    .suffixes = (const char *const[]){".parquet", ".pq", NULL},
    .compressions = "snappy|none|zstd|gzip|lz4|brotli",
    .compression = "snappy",
    .traits = HR_SOURCE_TYPED,
    .one_schema = true,
    .compresses_itself = true,
    .cut = parquet_cut,
    .open = parquet_open,
    .next = parquet_next,
    .close = parquet_close,
    .storable = parquet_storable,
    .create = parquet_create,
    .write = parquet_write,
    .finish = parquet_finish,
    .destroy = parquet_destroy,
};
