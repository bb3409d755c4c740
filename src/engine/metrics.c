#include "engine/metrics.h"

#include "engine/metrics_server.h"
#include "engine/mirror.h"
#include "plugin/location.h"

struct hr_metrics {
    hr_metrics_server *server;
    pthread_mutex_t lock;
    hr_buf labels;
    json_t *figures; /* by their names below */
    json_t *steps;   /* the counters of finished tasks */
};

/* `from` is the mirror's counter for it, or NULL. */
static const struct {
    const char *name, *type, *from, *help;
} known[] = {
    {"files_in_progress", "gauge", NULL, "Files, or else splits, that workers are busy with"},
    {"files_processed_total", "gauge", NULL, "Files, or else splits, that are done or skipped"},
    {"available_cpus", "gauge", NULL, "Workers of the job that are idle"},
    {"available_gpus", "gauge", NULL, "Always 0: Ray's own exporter has it"},
    {"available_memory", "gauge", NULL, "The job's memory budget in GiB"},
    {"available_object_store", "gauge", NULL, "Always 0: Ray's own exporter has it"},
    {"data_read", "counter", NULL, "Bytes read"},
    {"data_written", "counter", "result_size", "Bytes committed to a mirrored folder"},
    {"source_files_processed", "counter", "source_files", "Input files that are done"},
    {"result_files_written", "counter", "result_files", "Files committed to a mirrored folder"},
    {"source_documents_processed", "counter", NULL, "Rows read"},
    {"result_documents_written", "counter", NULL, "Rows that finished tasks gave"},
    {"empty_tables", "counter", "empty_tables", "Input files that gave no rows"},
    {"failed_read_files", "counter", "failed_reads", "Files that could not be read"},
    {"failed_write_files", "counter", "failed_writes", "Files that could not be written"},
    {"transform_exceptions", "counter", "failed_transforms", "Files that a transform failed on"},
    {"data_access_retries", "counter", NULL, "Tries that this process repeated"},
    {"headrace_files", "gauge", NULL, "Files, or else splits, in all"},
    {"headrace_pass_rows", "gauge", NULL, "Rows read in the current pass"},
    {"headrace_pass_bytes", "gauge", NULL, "Bytes read in the current pass"},
    {"headrace_pass_estimated_bytes", "gauge", NULL, "Bytes that it will read; -1 if unknown"},
};

static void write_label(hr_buf *out, const char *name, const char *value)
{
    hr_buf_printf(out, "%s=\"", name);
    for (; *value; value++) {
        if (strchr("\\\"\n", *value))
            hr_buf_byte(out, '\\');
        hr_buf_byte(out, *value == '\n' ? 'n' : (uint8_t)*value);
    }
    hr_buf_byte(out, '"');
}

static void write_head(hr_buf *page, const char *name, const char *type, const char *help)
{
    hr_buf_printf(page, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void write_value(hr_buf *page, const json_t *value)
{
    char text[HR_NUMBER_SIZE];
    size_t size = json_is_real(value) ? hr_print_double(text, json_real_value(value))
                                      : hr_print_int64(text, json_integer_value(value));
    hr_buf_printf(page, " %.*s\n", (int)size, text);
}

static void write_page(void *state, hr_buf *page)
{
    hr_metrics *self = state;
    write_head(page, "headrace_job_info", "gauge", "What the job reads, does and writes");
    hr_buf_printf(page, "headrace_job_info{%.*s} 1\n", (int)self->labels.size, self->labels.data);
    pthread_mutex_lock(&self->lock);
    for (size_t i = 0; i < HR_COUNT(known); i++) {
        write_head(page, known[i].name, known[i].type, known[i].help);
        hr_buf_text(page, known[i].name);
        write_value(page, json_object_get(self->figures, known[i].name));
    }
    write_head(page, "headrace_statistic", "gauge", "What the steps and sinks have counted");
    const char *name;
    json_t *value;
    json_object_foreach (self->steps, name, value) {
        if (!json_is_number(value))
            continue;
        hr_buf_text(page, "headrace_statistic{");
        write_label(page, "name", name);
        hr_buf_byte(page, '}');
        write_value(page, value);
    }
    pthread_mutex_unlock(&self->lock);
}

static void label_end(hr_buf *out, const char *name, const json_t *end)
{
    const char *location = hr_json_text(end, "location"), *type = hr_json_text(end, "type");
    char *safe = hr_location_redact(location ? location : type ? type : "");
    out->failed |= !safe;
    write_label(out, name, safe ? safe : "");
    hr_buf_byte(out, ',');
    free(safe);
}

static hr_status label_job(hr_buf *out, const json_t *job, hr_error *err)
{
    label_end(out, "source", json_object_get(job, "source"));
    label_end(out, "target", json_array_get(json_object_get(job, "sinks"), 0));
    const json_t *steps = json_object_get(job, "steps");
    hr_buf names = {0};
    for (size_t i = 0; i < json_array_size(steps); i++) {
        const char *type = hr_json_text(json_array_get(steps, i), "type");
        hr_buf_printf(&names, "%s%s", i ? "," : "", type ? type : "");
    }
    write_label(out, "steps", hr_buf_string(&names));
    hr_buf_free(&names);
    return hr_buf_status(out, err);
}

hr_status hr_metrics_start(hr_run *run, hr_error *err)
{
    const hr_options *options = hr_run_options(run);
    if (run->parent || run->metrics || !hr_option_json(options, "metrics_port"))
        return HR_OK;
    hr_metrics *self = run->metrics = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (hr_metrics){.lock = PTHREAD_MUTEX_INITIALIZER,
                         .figures = json_pack("{s:f}", "available_memory",
                                              (double)run->context.memory / (double)(1 << 30))};
    HR_TRY(label_job(&self->labels, run->job, err));
    return hr_metrics_server_start(&self->server, hr_option_text(options, "metrics_host"),
                                   hr_option_integer(options, "metrics_port"), write_page, self,
                                   err);
}

static void set(hr_metrics *self, const char *name, int64_t value)
{
    json_object_set_new(self->figures, name, json_integer(value));
}

/* A second pass over the source starts from nothing, and a counter may not fall. */
static void raise_to(hr_metrics *self, const char *name, int64_t value)
{
    set(self, name, HR_MAX(value, hr_json_integer(self->figures, name)));
}

/* Returns how many files are done. */
static int64_t read_mirror(hr_metrics *self, hr_mirror *mirror)
{
    pthread_mutex_lock(&mirror->lock);
    for (size_t i = 0; i < HR_COUNT(known); i++)
        if (known[i].from)
            set(self, known[i].name, hr_json_integer(mirror->counters, known[i].from));
    int64_t done = hr_json_integer(mirror->counters, "source_files") +
                   hr_json_integer(mirror->counters, "files_skipped");
    pthread_mutex_unlock(&mirror->lock);
    return done;
}

void hr_metrics_update(hr_run *run, const hr_run *busy)
{
    hr_metrics *self = run->metrics;
    if (!self)
        return;
    pthread_mutex_lock(&self->lock);
    int64_t splits = (int64_t)busy->plan.n_splits, workers = busy->scan.parallelism;
    int64_t files = run->mirror ? (int64_t)run->mirror->n_files : splits;
    int64_t done = run->mirror ? read_mirror(self, run->mirror) : busy->finished_splits;
    int64_t at_work = HR_MAX(HR_MIN(workers, splits - busy->finished_splits), 0);
    set(self, "headrace_files", files);
    set(self, "files_processed_total", done);
    set(self, "files_in_progress", HR_MAX(HR_MIN(at_work, files - done), 0));
    set(self, "available_cpus", workers - at_work);
    set(self, "headrace_pass_rows", busy->rows);
    set(self, "headrace_pass_bytes", busy->bytes);
    set(self, "headrace_pass_estimated_bytes", hr_plan_bytes(&busy->plan));
    raise_to(self, "data_access_retries", busy->context.retries);
    if (!busy->spec.staged) {
        raise_to(self, "source_documents_processed", busy->rows);
        raise_to(self, "data_read", busy->bytes);
    }
    if (!busy->spec.staged && !run->mirror)
        raise_to(self, "source_files_processed", done);
    pthread_mutex_unlock(&self->lock);
}

void hr_metrics_accept(const hr_lead *lead, const hr_receipt *receipt)
{
    const hr_run *run = lead->run;
    while (run->parent)
        run = run->parent;
    hr_metrics *self = run->metrics;
    if (!self || lead->shape.purpose != HR_PURPOSE_ROWS || receipt->failure)
        return;
    pthread_mutex_lock(&self->lock);
    if (run == lead->run)
        hr_count(&self->figures, "result_documents_written", receipt->tally.rows_out);
    hr_count_all(&self->steps, receipt->counters);
    pthread_mutex_unlock(&self->lock);
}

void hr_metrics_stop(hr_run *run)
{
    hr_metrics *self = run->metrics;
    if (!self)
        return;
    hr_metrics_server_stop(self->server);
    hr_buf_free(&self->labels);
    json_decref(self->figures);
    json_decref(self->steps);
    free(self);
    run->metrics = NULL;
}
