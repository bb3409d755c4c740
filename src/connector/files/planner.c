#include "connector/files/planner.h"

#include <math.h>

#include "base/json.h"
#include "plugin/plan.h"

enum { SPLITS_PER_THREAD = 4 };
#define SMALLEST_SPLIT ((int64_t)(4 * HR_MIB))
#define LARGEST_SPLIT ((int64_t)(256 * HR_MIB))

struct hr_planner {
    hr_plan *plan;
    size_t root;
    int64_t total, planned; /* the cost, in bytes, of all files and of those behind us */
    int64_t splits, closed;
    json_t *pieces; /* of the open split */
    int64_t bytes, rows;
};

/* Opening a file takes about as long as reading this much of it. */
static int64_t cost_of(const hr_piece *piece)
{
    return HR_MAX(piece->file.size, (int64_t)(piece->store->local ? 32 * HR_KIB : HR_MIB));
}

static int64_t count_splits(const hr_scan *scan, int64_t total)
{
    if (scan->splits > 0)
        return HR_MIN(scan->splits, HR_MAX(total, 1));
    int64_t threads = HR_MAX(scan->parallelism, 1);
    int64_t splits = HR_MIN(threads * SPLITS_PER_THREAD, total / SMALLEST_SPLIT);
    splits = HR_MAX(splits, 1 + total / LARGEST_SPLIT);
    /* With whole rounds, no thread idles at the end. */
    return splits < threads ? splits : splits + (threads - splits % threads) % threads;
}

int64_t hr_planner_room(const hr_planner *planner)
{
    if (planner->closed + 1 >= planner->splits)
        return INT64_MAX;
    double share = (double)(planner->closed + 1) / (double)planner->splits;
    return HR_MAX((int64_t)(share * (double)planner->total) - planner->planned, 1);
}

int64_t hr_planner_threads(const hr_planner *planner, const hr_scan *scan, int64_t bytes)
{
    double share = (double)bytes / (double)HR_MAX(planner->total, 1);
    return scan->limit < 0 ? HR_MAX(llround(share * (double)scan->parallelism), 1) : 1;
}

hr_status hr_planner_end_split(hr_planner *planner, hr_error *err)
{
    json_t *pieces = planner->pieces;
    if (!pieces)
        return HR_OK;
    planner->pieces = NULL;
    planner->closed++;
    return hr_plan_add_json(planner->plan, json_pack("{so}", "pieces", pieces), planner->bytes,
                            planner->rows, err);
}

static hr_status add_piece(hr_planner *planner, const hr_piece *piece, int64_t cost, int64_t bytes,
                           int64_t rows, hr_error *err)
{
    if (!planner->pieces) {
        planner->pieces = json_array();
        planner->bytes = planner->rows = 0;
    }
    json_t *json =
        json_pack("{sI ss ss ss sI sI sI sI sO* ss*}", "root", (json_int_t)planner->root, "file",
                  piece->file.path, "name", piece->name, "format", piece->format->name, "size",
                  (json_int_t)piece->file.size, "mtime", (json_int_t)piece->file.mtime, "start",
                  (json_int_t)piece->start, "end", (json_int_t)piece->end, "notes", piece->notes,
                  "compression", piece->compression);
    if (!json)
        return hr_fail(err, HR_DATA, "the file's path is not UTF-8; rename it");
    if (json_array_append_new(planner->pieces, json) != 0)
        return hr_no_memory(err);
    bool full = cost >= hr_planner_room(planner);
    planner->planned += cost;
    planner->bytes = piece->compression || planner->bytes < 0 ? -1 : planner->bytes + bytes;
    planner->rows = rows < 0 || planner->rows < 0 ? -1 : planner->rows + rows;
    if (full || json_array_size(planner->pieces) == HR_PIECE_LIMIT)
        return hr_planner_end_split(planner, err);
    return HR_OK;
}

hr_status hr_planner_add(hr_planner *planner, const hr_piece *piece, int64_t bytes, int64_t rows,
                         hr_error *err)
{
    return add_piece(planner, piece, bytes, bytes, rows, err);
}

hr_status hr_plan_files(const hr_found *found, const hr_scan *scan, hr_plan *plan, hr_error *err)
{
    bool exact = scan->splits > 0;
    hr_planner planner = {.plan = plan};
    for (size_t i = 0; i < found->count; i++)
        planner.total += exact ? found->files[i].whole.file.size : cost_of(&found->files[i].whole);
    planner.splits = count_splits(scan, planner.total);

    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < found->count; i++) {
        const hr_piece *whole = &found->files[i].whole;
        int64_t size = whole->file.size;
        planner.root = found->files[i].root;
        if (whole->format->cut && !whole->compression && size > planner.total / planner.splits)
            rc = whole->format->cut(whole, scan, &planner, err);
        else
            rc = add_piece(&planner, whole, exact ? size : cost_of(whole), size, -1, err);
        if (rc != HR_OK)
            hr_error_at(err, "%s", whole->name);
    }
    if (rc == HR_OK)
        rc = hr_planner_end_split(&planner, err);
    json_decref(planner.pieces);
    return rc;
}

hr_status hr_piece_from_json(hr_piece *out, size_t *root, const json_t *json, hr_error *err)
{
    *root = (size_t)hr_json_integer(json, "root");
    *out = (hr_piece){
        .format = hr_format_named(hr_json_text(json, "format")),
        .name = hr_json_text(json, "name"),
        .file = {.path = hr_json_text(json, "file"),
                 .kind = HR_FILE_REGULAR,
                 .size = hr_json_integer(json, "size"),
                 .mtime = hr_json_integer(json, "mtime")},
        .start = hr_json_integer(json, "start"),
        .end = hr_json_integer(json, "end"),
        .notes = json_object_get(json, "notes"),
        .compression = hr_json_text(json, "compression"),
    };
    if (!out->format || !out->name || !out->file.path || out->start < 0)
        return hr_fail(err, HR_USAGE, "the split was not made by the files source");
    return HR_OK;
}
