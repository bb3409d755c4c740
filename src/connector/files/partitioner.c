/* One task's rows to the pieces of their partitions. Rows are held up to the writer's memory, and
 * then written one partition at a time. Only so many files are open at once; the rows of further
 * partitions are spilled, and written at the end. */
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/json.h"
#include "codec/conform.h"
#include "codec/gather.h"
#include "column/key.h"
#include "connector/files/hive.h"
#include "connector/files/pieces.h"
#include "exchange/pile.h"
#include "plugin/filter_value.h"

/* In the whole process, which may be allowed only 1024. */
#define MOST_OPEN_FILES 256
#define ROWS_AT_ONCE ((int64_t)1 << 20)

typedef struct partition {
    char *folder;
    hr_buf picks; /* of `held` */
    hr_piece_writer *writer;
    hr_pile waiting; /* the rows that found no file open */
} partition;

struct hr_partitioner {
    const hr_stage *stage;
    const hr_task *task;
    json_t *pieces;
    hr_key_column *columns;
    size_t n_columns;

    partition *partitions; /* those with held rows, waiting rows or an open file */
    size_t n_partitions, n_open;
    json_t *index; /* of those, by folder */
    hr_batches held;
    size_t held_bytes;
    hr_spill *spill;

    hr_keys keys;
    hr_buf folder;
    hr_finder finder;
};

hr_partitioner *hr_partitioner_new(const hr_stage *stage, const hr_task *task, json_t *pieces)
{
    const json_t *names = stage->target->partition_by;
    size_t count = json_array_size(names);
    hr_partitioner *p = malloc(sizeof *p);
    if (!p)
        return NULL;
    *p = (hr_partitioner){.stage = stage,
                          .task = task,
                          .pieces = pieces,
                          .columns = calloc(count, sizeof *p->columns),
                          .n_columns = count,
                          .index = json_object(),
                          .spill = hr_spill_new(stage->target->context, 0)};
    if (!p->columns || !p->index || !p->spill)
        return hr_partitioner_free(p), NULL;
    for (size_t i = 0; i < count; i++)
        p->columns[i].name = json_string_value(json_array_get(names, i));
    return p;
}

void hr_partitioner_free(hr_partitioner *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->n_partitions; i++) {
        hr_piece_writer_free(p->partitions[i].writer);
        hr_buf_free(&p->partitions[i].picks);
        hr_pile_clear(&p->partitions[i].waiting);
        free(p->partitions[i].folder);
    }
    hr_spill_free(p->spill);
    hr_batches_clear(&p->held);
    hr_keys_clear(&p->keys);
    hr_buf_free(&p->folder);
    hr_finder_free(&p->finder);
    json_decref(p->index);
    free(p->partitions);
    free(p->columns);
    free(p);
}

hr_type *hr_without_partitions(const hr_type *type, const json_t *partition_by)
{
    hr_type *rest = hr_type_clone(type, NULL);
    for (size_t i = 0; i < type->n_children; i++) {
        size_t at = 0;
        while (at < json_array_size(partition_by) &&
               strcmp(json_string_value(json_array_get(partition_by, at)),
                      type->children[i]->name) != 0)
            at++;
        if (at == json_array_size(partition_by))
            rest = hr_type_add(rest, hr_type_hold(type->children[i]));
    }
    return rest;
}

static hr_status close_partition(hr_partitioner *p, partition *part, hr_error *err)
{
    if (!part->writer)
        return HR_OK;
    HR_TRY(hr_piece_writer_end(part->writer, err));
    hr_piece_writer_free(part->writer);
    part->writer = NULL;
    p->n_open--;
    return HR_OK;
}

static hr_status open_partition(hr_partitioner *p, partition *part, hr_error *err)
{
    if (!(part->writer = hr_piece_writer_new(p->stage, p->task, p->pieces, part->folder)))
        return hr_no_memory(err);
    p->n_open++;
    for (size_t i = 0; i < part->waiting.count; i++) {
        hr_batch *rows;
        HR_TRY(hr_check_cancel(p->stage->target->context, err));
        HR_TRY(hr_pile_load(&rows, &part->waiting, i, NULL, err));
        hr_status rc = hr_piece_writer_write(part->writer, rows, err);
        hr_batch_free(rows);
        HR_TRY(rc);
    }
    hr_pile_clear(&part->waiting);
    return HR_OK;
}

static hr_status pass_picks(hr_partitioner *p, partition *part, hr_error *err)
{
    HR_TRY(hr_check_cancel(p->stage->target->context, err));
    HR_TRY(hr_buf_status(&part->picks, err));
    hr_batch *rows;
    HR_TRY(hr_gather(&rows, p->held.items, p->held.count, (const hr_pick *)part->picks.data,
                     part->picks.size / sizeof(hr_pick), NULL, err));
    part->waiting.spill = p->spill;
    hr_status rc = part->writer ? hr_piece_writer_write(part->writer, rows, err)
                                : hr_pile_add(&part->waiting, rows, err);
    hr_batch_free(rows);
    return rc;
}

static size_t most_open(const hr_context *context)
{
    size_t affordable = context->memory / 4 / (2 * context->writer_bytes);
    return HR_MAX(HR_MIN(affordable, MOST_OPEN_FILES) / (size_t)context->threads, 1);
}

static hr_status enter(hr_partitioner *p, size_t at, hr_error *err)
{
    return json_object_set_new_nocheck(p->index, p->partitions[at].folder,
                                       json_integer((json_int_t)at))
               ? hr_no_memory(err)
               : HR_OK;
}

static hr_status forget_closed(hr_partitioner *p, hr_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < p->n_partitions; i++) {
        hr_buf_free(&p->partitions[i].picks);
        if (p->partitions[i].writer || p->partitions[i].waiting.count)
            p->partitions[kept++] = p->partitions[i];
        else
            free(p->partitions[i].folder);
    }
    p->n_partitions = kept;
    json_object_clear(p->index);
    for (size_t i = 0; i < kept; i++)
        HR_TRY(enter(p, i, err));
    return HR_OK;
}

/* A file stays open while its partition has rows in every round, so sorted input is written once.
 * The last round, in which none stays open, writes every partition. */
static hr_status write_round(hr_partitioner *p, size_t keep_open, hr_error *err)
{
    partition *end = p->partitions + p->n_partitions;
    for (partition *part = p->partitions; p->n_partitions > keep_open && part < end; part++)
        if (!part->picks.size)
            HR_TRY(close_partition(p, part, err));
    for (partition *part = p->partitions; part < end; part++) {
        bool has_picks = part->picks.size || part->picks.failed;
        bool opens =
            keep_open ? has_picks && p->n_open < keep_open : has_picks || part->waiting.count;
        if (opens && !part->writer)
            HR_TRY(open_partition(p, part, err));
        if (has_picks)
            HR_TRY(pass_picks(p, part, err));
        if (!keep_open)
            HR_TRY(close_partition(p, part, err));
    }
    hr_batches_clear(&p->held);
    p->held_bytes = 0;
    return forget_closed(p, err);
}

static hr_status find_partition(hr_partitioner *p, const hr_batch *keys, int64_t row, size_t *out,
                                hr_error *err)
{
    p->folder.size = 0;
    for (size_t i = 0; i < p->n_columns; i++) {
        hr_field field = {.type = keys->type->children[i], .array = keys->array.children[i]};
        hr_value value;
        HR_TRY(hr_field_at(&p->finder, &field, row, &value, err));
        hr_buf_text(&p->folder, i ? "/" : "");
        HR_TRY(hr_hive_name(&p->folder, p->columns[i].name, &value, err));
    }
    const json_t *known = json_object_get(p->index, hr_buf_string(&p->folder));
    *out = known ? (size_t)json_integer_value(known) : p->n_partitions;
    if (known)
        return HR_OK;
    partition *added = HR_PUSH(p->partitions, p->n_partitions);
    if (!added || p->folder.failed || !(added->folder = strdup(hr_buf_string(&p->folder))))
        return hr_no_memory(err);
    p->held_bytes += sizeof *added + 2 * p->folder.size;
    return enter(p, *out, err);
}

/* Spelling a folder is slow, so the partitions of recent keys are remembered. */
static hr_status deal_rows(hr_partitioner *p, const hr_batch *keys, hr_error *err)
{
    struct {
        uint32_t row_after, partition;
    } recent[4096] = {0};
    HR_TRY(hr_keys_make(&p->keys, keys, p->columns, p->n_columns, err));
    for (uint32_t row = 0; row < hr_batch_rows(keys); row++) {
        hr_bytes key = hr_key_at(&p->keys, row);
        size_t slot = XXH3_64bits(key.data, key.size) % HR_COUNT(recent);
        uint32_t row_after = recent[slot].row_after;
        if (!row_after || !hr_bytes_equal(key, hr_key_at(&p->keys, row_after - 1))) {
            size_t found = 0;
            HR_TRY(find_partition(p, keys, row, &found, err));
            recent[slot].row_after = row + 1;
            recent[slot].partition = (uint32_t)found;
        }
        hr_pick pick = {.batch = (uint32_t)p->held.count - 1, .row = row};
        hr_buf_put(&p->partitions[recent[slot].partition].picks, &pick, sizeof pick);
    }
    return HR_OK;
}

/* A column that has not appeared yet is null. */
static hr_status select_keys(hr_batch **out, const hr_partitioner *p, const hr_batch *batch,
                             hr_error *err)
{
    const char **names = (const char **)calloc(p->n_columns, sizeof *names);
    for (size_t i = 0; names && i < p->n_columns; i++)
        names[i] = p->columns[i].name;
    hr_status rc =
        names ? hr_batch_select(out, batch, names, p->n_columns, err) : hr_no_memory(err);
    free((void *)names);
    return rc;
}

static hr_status hold(hr_partitioner *p, const hr_batch *batch, hr_error *err)
{
    const hr_target *target = p->stage->target;
    hr_type *type = hr_without_partitions(batch->type, target->partition_by);
    hr_batch *keys = NULL, *rest = NULL;
    hr_status rc = type ? HR_OK : hr_no_memory(err);
    if (rc == HR_OK && p->held.count &&
        (p->held_bytes >= target->context->writer_bytes ||
         !hr_type_equal(type, p->held.items[0]->type)))
        rc = write_round(p, most_open(target->context), err);
    if (rc == HR_OK && (rc = hr_conform(&rest, batch, type, err)) == HR_OK &&
        (rc = hr_batches_add(&p->held, rest, err)) == HR_OK &&
        (rc = select_keys(&keys, p, batch, err)) == HR_OK)
        rc = deal_rows(p, keys, err);
    p->held_bytes += hr_batch_bytes(batch) + (size_t)hr_batch_rows(batch) * sizeof(hr_pick);
    hr_batch_free(keys);
    hr_type_free(type);
    return rc;
}

hr_status hr_partitioner_write(hr_partitioner *p, const hr_batch *batch, hr_error *err)
{
    if (hr_type_is_documents(batch->type))
        return hr_fail(err, HR_USAGE,
                       "whole documents have no column to partition by; leave out raw, or give a "
                       "schema");
    int64_t rows = hr_batch_rows(batch);
    for (int64_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        hr_batch *slice;
        HR_TRY(hr_batch_slice(&slice, batch, first, HR_MIN(ROWS_AT_ONCE, rows - first), err));
        hr_status rc = hold(p, slice, err);
        hr_batch_free(slice);
        HR_TRY(rc);
    }
    return HR_OK;
}

hr_status hr_partitioner_end(hr_partitioner *p, hr_error *err)
{
    return write_round(p, 0, err);
}
