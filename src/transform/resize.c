/* Cuts the rows into tables of one size. A table's rows are held until it is full, so that it
 * comes whole out of one task. */
#include "transform/transform.h"

#include "base/json.h"
#include "codec/pack.h"
#include "exchange/pile.h"

/* Data Prep Kit's guess at how much larger a table is in memory than in its file. */
#define MEMORY_PER_DISK 2
/* More rows than this are cheaper to read again than to keep in the journal. */
#define LARGEST_SAVED (16 * HR_MIB)

typedef struct limits {
    int64_t rows; /* 0 if tables are cut by their bytes */
    double bytes;
} limits;

/* Data Prep Kit leaves the row that starts a table out of its size until the next file comes. */
typedef struct table_size {
    uint64_t counted, first_row;
} table_size;

typedef struct resize {
    limits limits;
    hr_pile held;
    table_size size;
    char *file;    /* that gave the last rows */
    int64_t taken; /* of the rows of the present batch */
    bool full;
    size_t emitted; /* of the batches of a full table */
} resize;

static hr_status create_resize(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)context, (void)user;
    int64_t rows = hr_option_integer(options, "max_rows_per_table");
    double mbytes = hr_option_number(options, "max_mbytes_per_table");
    if ((rows > 0) == (mbytes > 0))
        return hr_fail(err, HR_USAGE,
                       "resize needs either max_rows_per_table or max_mbytes_per_table, above 0");
    bool on_disk = strcmp(hr_option_text(options, "size_type"), "disk") == 0;
    limits *made = *self = malloc(sizeof *made);
    if (!made)
        return hr_no_memory(err);
    *made = (limits){.rows = HR_MAX(rows, 0),
                     .bytes = mbytes * (double)HR_MIB * (on_disk ? MEMORY_PER_DISK : 1)};
    return HR_OK;
}

static hr_status open_resize(void *self, hr_step *step, void **out, hr_error *err)
{
    resize *state = malloc(sizeof *state);
    hr_spill *spill = state ? hr_spill_new(step->context, step->context->memory / 4) : NULL;
    if (!spill) {
        free(state);
        return hr_no_memory(err);
    }
    *state = (resize){.limits = *(limits *)self, .held.spill = spill};
    *out = state;
    return HR_OK;
}

static void close_resize(void *self)
{
    resize *state = self;
    hr_pile_clear(&state->held);
    hr_spill_free(state->held.spill);
    free(state->file);
    free(state);
}

/* One batch a call, as the others may be on disk. */
static hr_status emit_next(resize *state, hr_step *step, hr_error *err)
{
    hr_step_again(step);
    if (state->emitted == state->held.count) {
        hr_pile_clear(&state->held);
        state->size = (table_size){0};
        state->emitted = 0;
        state->full = false;
        return hr_step_end_table(step, err);
    }
    hr_batch *batch;
    HR_TRY(hr_pile_load(&batch, &state->held, state->emitted, NULL, err));
    hr_pile_drop(&state->held, state->emitted++);
    return hr_step_emit(step, batch, err);
}

static hr_status note_file(resize *state, const char *file, hr_error *err)
{
    if (!file || (state->file && strcmp(state->file, file) == 0))
        return HR_OK;
    state->size = (table_size){.counted = state->size.counted + state->size.first_row};
    free(state->file);
    return (state->file = strdup(file)) ? HR_OK : hr_no_memory(err);
}

/* As pyarrow measures rows one by one: the validity bit of a number takes a whole byte. */
static uint64_t bytes_of(const hr_batch *in, int64_t first, int64_t rows)
{
    uint64_t bytes = hr_batch_range_bytes(in, first, rows);
    for (size_t i = 0; i < in->type->n_children; i++) {
        const hr_type *column = in->type->children[i];
        if (column->layout == HR_LAYOUT_FIXED && column->flags & ARROW_FLAG_NULLABLE)
            bytes += (uint64_t)rows;
    }
    return bytes;
}

/* How many of the next `most` rows leave the table below its limit. */
static int64_t rows_that_fit(const resize *state, const hr_batch *in, int64_t first, int64_t most)
{
    int64_t least = 0;
    while (least < most) {
        int64_t rows = most - (most - least) / 2;
        if ((double)(state->size.counted + bytes_of(in, first, rows)) < state->limits.bytes)
            least = rows;
        else
            most = rows - 1;
    }
    return least;
}

/* How many rows of `in` the open table takes. It may be full then. */
static int64_t measure(resize *state, const hr_batch *in, bool after_cut)
{
    int64_t first = state->taken, left = hr_batch_rows(in) - first;
    if (state->limits.rows) {
        state->full = left >= state->limits.rows - state->held.rows;
        return HR_MIN(left, state->limits.rows - state->held.rows);
    }
    if (after_cut)
        state->size.first_row = bytes_of(in, first, 1);
    int64_t rows = rows_that_fit(state, in, first + after_cut, left - after_cut);
    state->size.counted += bytes_of(in, first + after_cut, rows);
    state->full = rows + after_cut < left;
    return rows + after_cut;
}

static hr_status apply_resize(void *self, hr_step *step, const hr_batch *in, hr_error *err)
{
    resize *state = self;
    if (!hr_batch_rows(in))
        return hr_step_emit(step, hr_batch_hold(in), err);
    HR_TRY(note_file(state, hr_step_file(step), err));
    bool after_cut = false;
    if (state->full) {
        HR_TRY(emit_next(state, step, err));
        if (state->full)
            return HR_OK;
        after_cut = true;
    }
    int64_t rows = measure(state, in, after_cut);
    /* A row that is over the limit by itself starts a table like any other that does not fit. */
    if (!rows && !state->held.rows && state->full)
        rows = measure(state, in, true);
    hr_batch *slice;
    HR_TRY(hr_batch_slice(&slice, in, state->taken, rows, err));
    hr_status rc = hr_pile_add(&state->held, slice, err);
    hr_batch_free(slice);
    step->again = state->full;
    state->taken = state->full && rc == HR_OK ? state->taken + rows : 0;
    return rc;
}

static hr_status flush_resize(void *self, hr_step *step, hr_error *err)
{
    resize *state = self;
    return state->held.count ? emit_next(state, step, err) : HR_OK;
}

/* After the size, each batch is saved as the lengths of its type and its rows, and then those. */
static hr_status save_batch(hr_buf *out, const hr_batch *batch, hr_error *err)
{
    uint64_t sizes[2] = {0};
    size_t head = out->size, start = head + sizeof sizes;
    hr_buf_put(out, sizes, sizeof sizes);
    HR_TRY(hr_json_dump_new(out, hr_type_to_json(batch->type), err));
    sizes[0] = out->size - start;
    HR_TRY(hr_batch_pack(out, batch, err));
    HR_TRY(hr_buf_status(out, err));
    sizes[1] = out->size - start - sizes[0];
    memcpy(out->data + head, sizes, sizeof sizes);
    return HR_OK;
}

static hr_status save_resize(void *self, hr_buf *out, hr_error *err)
{
    const resize *state = self;
    if (state->held.bytes > LARGEST_SAVED)
        return hr_fail(err, HR_UNAVAILABLE, "resize holds too many rows to save");
    hr_buf_put(out, &state->size, sizeof state->size);
    for (size_t i = 0; i < state->held.count; i++) {
        hr_batch *batch;
        HR_TRY(hr_pile_load(&batch, &state->held, i, NULL, err));
        hr_status rc = save_batch(out, batch, err);
        hr_batch_free(batch);
        HR_TRY(rc);
    }
    return HR_OK;
}

static hr_status restore_batch(resize *state, hr_bytes type_text, hr_bytes rows, hr_error *err)
{
    json_t *json = NULL;
    hr_type *type = NULL;
    hr_batch *batch = NULL;
    hr_shared *owner;
    uint8_t *aligned = hr_arena_take(NULL, rows.size, &owner);
    if (!aligned)
        return hr_no_memory(err);
    memcpy(aligned, rows.data, rows.size);
    hr_status rc = hr_json_load(&json, type_text, "the checkpoint", err);
    if (rc == HR_OK)
        rc = hr_type_from_json(&type, json, err);
    if (rc == HR_OK)
        rc = hr_batch_unpack(&batch, type, (hr_bytes){aligned, rows.size}, owner, err);
    if (rc == HR_OK)
        rc = hr_pile_add(&state->held, batch, err);
    hr_batch_free(batch);
    hr_type_free(type);
    json_decref(json);
    hr_shared_drop(owner);
    return rc;
}

static hr_status restore_resize(void *self, hr_bytes saved, hr_error *err)
{
    resize *state = self;
    uint64_t sizes[2];
    size_t at = sizeof state->size;
    hr_pile_clear(&state->held);
    for (; at + sizeof sizes <= saved.size; at += sizes[0] + sizes[1]) {
        memcpy(sizes, saved.data + at, sizeof sizes);
        at += sizeof sizes;
        if (sizes[0] > saved.size - at || sizes[1] > saved.size - at - sizes[0])
            break;
        HR_TRY(restore_batch(state, (hr_bytes){saved.data + at, sizes[0]},
                             (hr_bytes){saved.data + at + sizes[0], sizes[1]}, err));
    }
    if (at != saved.size)
        return hr_fail(err, HR_DATA, "the checkpoint is damaged; run without checkpointing");
    memcpy(&state->size, saved.data, sizeof state->size);
    return HR_OK;
}

static const hr_option options[] = {
    {.name = "max_rows_per_table", .kind = HR_OPTION_INTEGER, .help = "the rows of each file"},
    {.name = "max_mbytes_per_table",
     .kind = HR_OPTION_NUMBER,
     .help = "or about how many MiB each file has"},
    {.name = "size_type",
     .choices = "disk|memory",
     .fallback = "disk",
     .help = "where that size is meant; a file is taken to be half of its table in memory"},
    {0},
};

const hr_transform_ops hr_resize_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "resize",
    .help = "cut and join the files of each folder to one size",
    .options = options,
    .traits = HR_TRANSFORM_SEQUENTIAL | HR_TRANSFORM_BY_FOLDER | HR_TRANSFORM_RECUTS,
    .create = create_resize,
    .destroy = free,
    .open = open_resize,
    .apply = apply_resize,
    .flush = flush_resize,
    .close = close_resize,
    .save = save_resize,
    .restore = restore_resize,
};
