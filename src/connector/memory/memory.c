#include "connector/memory/memory.h"

#include <stdio.h>

#include "plugin/plan.h"

#define SMALLEST_SPLIT (8 * HR_MIB)
#define SPLITS_PER_THREAD 2

/* A split, and also a reader: a range of rows, counted through all batches. */
typedef struct range {
    int64_t first, end;
} range;

typedef struct reader {
    const hr_batches *batches;
    const hr_scan *scan;
    range rows;
    size_t batch;
    int64_t batch_start;
    int64_t step; /* rows in a block of this batch; 0 until it is entered */
    bool last;
} reader;

static int64_t count_rows(const hr_batches *batches)
{
    int64_t rows = 0;
    for (size_t i = 0; i < batches->count; i++)
        rows += hr_batch_rows(batches->items[i]);
    return rows;
}

/* `self` is a view of the chosen streams' batches. */
static hr_status create_memory(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)context;
    const hr_streams *all = user;
    size_t first = (size_t)hr_option_integer(options, "first");
    int64_t count = hr_option_integer(options, "count");
    size_t end = count < 0 ? all->count : first + (size_t)count;
    if (first >= end || end > all->count)
        return hr_fail(err, HR_USAGE, "the job was given %zu Arrow streams, and names others",
                       all->count);
    hr_batches *view = *self = malloc(sizeof *view);
    if (!view)
        return hr_no_memory(err);
    size_t start = first ? all->ends[first - 1] : 0;
    *view = (hr_batches){all->batches.items + start, all->ends[end - 1] - start};
    return HR_OK;
}

static hr_status plan_memory(void *self, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                             hr_error *err)
{
    const hr_batches *batches = self;
    *traits = HR_SOURCE_REPEATABLE | HR_SOURCE_TYPED;
    int64_t rows = count_rows(batches), bytes = 0;
    for (size_t i = 0; i < batches->count; i++)
        bytes += (int64_t)hr_batch_bytes(batches->items[i]);
    int64_t count = scan->splits > 0 ? scan->splits
                                     : HR_MIN(bytes / (int64_t)SMALLEST_SPLIT,
                                              scan->parallelism * SPLITS_PER_THREAD);
    if (scan->splits <= 0 && count > scan->parallelism)
        count -= count % scan->parallelism; /* so that no thread is left to finish alone */
    count = HR_MAX(HR_MIN(count, rows), 1);
    for (int64_t i = 0; i < count; i++) {
        range split = {rows / count * i + HR_MIN(i, rows % count),
                       rows / count * (i + 1) + HR_MIN(i + 1, rows % count)};
        HR_TRY(hr_plan_add(plan, (hr_bytes){(uint8_t *)&split, sizeof split}, bytes / count,
                           split.end - split.first, err));
    }
    return HR_OK;
}

static hr_status open_memory(void *self, const hr_scan *scan, hr_bytes split, void **out,
                             hr_error *err)
{
    range rows = {-1, -1};
    int64_t total = count_rows(self);
    if (split.size == sizeof rows)
        memcpy(&rows, split.data, sizeof rows);
    if (rows.first < 0 || rows.first > rows.end || rows.end > total)
        return hr_fail(err, HR_USAGE, "the split is of other rows than this job was given");
    reader *opened = *out = malloc(sizeof *opened);
    if (!opened)
        return hr_no_memory(err);
    *opened = (reader){.batches = self, .scan = scan, .rows = rows, .last = rows.end == total};
    return HR_OK;
}

static hr_status next_memory(void *state, hr_block *out, hr_error *err)
{
    reader *r = state;
    while (r->batch < r->batches->count) {
        const hr_batch *batch = r->batches->items[r->batch];
        int64_t start = r->batch_start, size = hr_batch_rows(batch);
        int64_t rows = HR_MIN(start + size, r->rows.end) - r->rows.first;
        /* A batch with no rows still has a type, which the split that starts at it gives. */
        bool ours = size ? rows > 0 : start == r->rows.first && (start < r->rows.end || r->last);
        if (ours && !r->step)
            r->step = HR_MAX((int64_t)((double)size * (double)r->scan->block_bytes /
                                       (double)(hr_batch_bytes(batch) + 1)),
                             1);
        int64_t first = r->rows.first;
        rows = !ours ? 0 : r->scan->types_only ? rows : HR_MIN(rows, r->step);
        r->rows.first += rows;
        if (!ours || r->rows.first == start + size) {
            r->batch++;
            r->batch_start += size;
            r->step = 0;
        }
        if (ours) {
            *out = (hr_block){.kind = HR_BLOCK_BATCH, .position = first};
            return hr_batch_slice(&out->batch, batch, first - start, r->scan->types_only ? 0 : rows,
                                  err);
        }
    }
    return HR_OK;
}

static void locate_memory(void *state, const hr_block *block, size_t offset, char *place,
                          size_t size)
{
    (void)state;
    snprintf(place, size, "row %lld", (long long)block->position + (long long)offset + 1);
}

static hr_status identify_memory(void *self, hr_buf *out, hr_error *err)
{
    const hr_batches *batches = self;
    for (size_t i = 0; i < batches->count; i++)
        hr_buf_append(out, &(uint64_t){hr_batch_hash(batches->items[i])}, sizeof(uint64_t));
    return hr_buf_status(out, err);
}

const hr_source_ops hr_memory_source = {
    .version = HR_PLUGIN_VERSION,
    .name = "arrow",
    .options = (const hr_option[]){{.name = "first",
                                    .kind = HR_OPTION_INTEGER,
                                    .fallback = "0",
                                    .help = "the number of its first stream"},
                                   {.name = "count",
                                    .kind = HR_OPTION_INTEGER,
                                    .help = "how many streams it has; by default all from there"},
                                   {0}},
    .repeatable = true,
    .create = create_memory,
    .destroy = free,
    .plan = plan_memory,
    .open = open_memory,
    .next = next_memory,
    .locate = locate_memory,
    .close = free,
    .identify = identify_memory,
};
