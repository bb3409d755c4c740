/* A source and a sink of one's own. The source counts from 0; the sink adds up what it gets.
 *
 * cc connector.c -o connector $(pkg-config --cflags --libs headrace) && ./connector 1000 [TARGET]
 */
#include <headrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- The source: JSON Lines, which the engine turns into columns ---- */

typedef struct range {
    int64_t next, end;
} range;

static const hr_option source_options[] = {
    {.name = "rows", .kind = HR_OPTION_INTEGER, .required = true, .help = "how far to count"},
    {0},
};

static hr_status create_source(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)context, (void)user;
    int64_t *rows = *self = malloc(sizeof *rows);
    if (!rows)
        return hr_fail(err, HR_NOMEM, "out of memory");
    *rows = hr_option_integer(options, "rows");
    return HR_OK;
}

static hr_status plan_ranges(void *self, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                             hr_error *err)
{
    int64_t rows = *(int64_t *)self;
    int64_t step = rows / (scan->splits > 0 ? scan->splits : scan->parallelism) + 1;
    hr_status rc = HR_OK;
    *traits = HR_SOURCE_REPEATABLE | HR_SOURCE_DOCUMENTS;
    for (range split = {0}; rc == HR_OK && split.next < rows; split.next = split.end) {
        split.end = rows - split.next > step ? split.next + step : rows;
        rc = hr_plan_add(plan, (hr_bytes){(uint8_t *)&split, sizeof split}, -1,
                         split.end - split.next, err);
    }
    return rc;
}

static hr_status open_range(void *self, const hr_scan *scan, hr_bytes split, void **reader,
                            hr_error *err)
{
    (void)self, (void)scan;
    if (!(*reader = malloc(sizeof(range))))
        return hr_fail(err, HR_NOMEM, "out of memory");
    memcpy(*reader, split.data, sizeof(range));
    return HR_OK;
}

static hr_status next_lines(void *reader, hr_block *out, hr_error *err)
{
    enum { BLOCK_BYTES = 65536, LONGEST_LINE = 32 };
    range *left = reader;
    if (left->next == left->end)
        return HR_OK; /* `out` already says HR_BLOCK_END */
    char *text = calloc(1, BLOCK_BYTES + LONGEST_LINE + HR_BLOCK_PADDING);
    if (!text)
        return hr_fail(err, HR_NOMEM, "out of memory");
    size_t size = 0;
    while (left->next < left->end && size < BLOCK_BYTES)
        size += (size_t)snprintf(text + size, LONGEST_LINE, "{\"n\":%" PRId64 "}\n", left->next++);
    *out = (hr_block){.kind = HR_BLOCK_JSON_LINES,
                      .data = {(uint8_t *)text, size},
                      .release = free,
                      .owner = text};
    return HR_OK;
}

static const hr_source_ops counter = {
    .version = HR_PLUGIN_VERSION,
    .name = "counter",
    .options = source_options,
    .create = create_source,
    .destroy = free,
    .plan = plan_ranges,
    .open = open_range,
    .next = next_lines,
    .close = free,
};

/* ---- The sink: a task's sum is its receipt, so one that is tried twice counts once ---- */

static hr_status create_sink(void **self, hr_context *context, const hr_options *options,
                             void *user, unsigned *traits, hr_error *err)
{
    (void)context, (void)options, (void)err;
    *self = user;
    *traits = HR_SINK_STAGED;
    return HR_OK;
}

static hr_status open_sum(void *self, const hr_write *write, hr_task *task, void **writer,
                          hr_error *err)
{
    (void)self, (void)write, (void)task;
    *writer = calloc(1, sizeof(int64_t));
    return *writer ? HR_OK : hr_fail(err, HR_NOMEM, "out of memory");
}

/* The job's schema makes the only column an int64, and the source gives no nulls. */
static hr_status add_batch(void *writer, const hr_batch *batch, hr_error *err)
{
    struct ArrowArray rows;
    if (hr_batch_export(batch, NULL, &rows, err) != HR_OK)
        return err->status;
    const struct ArrowArray *column = rows.children[0];
    const int64_t *values = column->buffers[1];
    for (int64_t row = 0; row < rows.length; row++)
        *(int64_t *)writer += values[column->offset + row];
    rows.release(&rows);
    return HR_OK;
}

static hr_status finish_sum(void *writer, hr_buf *receipt, hr_error *err)
{
    (void)err;
    hr_buf_append(receipt, writer, sizeof(int64_t));
    return HR_OK;
}

static hr_status commit_sums(void *self, const hr_write *write, const hr_bytes *receipts,
                             size_t n_receipts, const hr_type *type, hr_error *err)
{
    (void)write, (void)type, (void)err;
    int64_t total = 0;
    for (size_t i = 0; i < n_receipts; i++) {
        int64_t sum;
        memcpy(&sum, receipts[i].data, sizeof sum);
        total += sum;
    }
    *(int64_t *)self = total;
    return HR_OK;
}

static const hr_sink_ops adder = {
    .version = HR_PLUGIN_VERSION,
    .name = "adder",
    .create = create_sink,
    .open = open_sum,
    .write = add_batch,
    .finish = finish_sum,
    .close = free,
    .commit = commit_sums,
};

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: %s ROWS [TARGET]\n", argv[0]);
        return 2;
    }
    const char *json = "{\"source\": {\"type\": \"counter\"}, \"schema\": \"n: int64\","
                       " \"sinks\": [{\"type\": \"adder\"}]}";
    hr_error err;
    hr_job *job = NULL;
    int64_t total = 0;
    bool done = hr_job_new(&job, json, &err) == HR_OK &&
                hr_job_register_source(job, &counter, NULL, &err) == HR_OK &&
                hr_job_register_sink(job, &adder, &total, &err) == HR_OK &&
                hr_job_set(job, "source.rows", argv[1], &err) == HR_OK &&
                (argc == 2 || hr_job_add_sink(job, argv[2], &err) == HR_OK) &&
                hr_job_run(job, &err) == HR_OK;
    if (done)
        printf("%" PRId64 "\n", total);
    else
        fprintf(stderr, "%s\n", err.message);
    hr_job_free(job);
    return done ? 0 : 1;
}
