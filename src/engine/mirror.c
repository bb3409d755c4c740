#include "engine/mirror.h"

#include <stdio.h>

hr_status hr_mirror_new(hr_run *run, hr_error *err)
{
    if (run->n_sinks > 1)
        return hr_fail(err, HR_USAGE, "a mirrored folder must be the job's only target");
    static const char *const whole[] = {"rejects", "incremental"};
    for (size_t i = 0; i < HR_COUNT(whole); i++)
        if (json_object_get(run->job, whole[i]) &&
            !json_is_null(json_object_get(run->job, whole[i])))
            return hr_fail(err, HR_USAGE,
                           "a mirrored folder is done file by file, so it takes no \"%s\"",
                           whole[i]);
    if (!(run->mirror = malloc(sizeof *run->mirror)))
        return hr_no_memory(err);
    const char *location = hr_json_text(run->spec.sinks->options, "location");
    *run->mirror = (hr_mirror){.location = location ? location : "",
                               .lock = PTHREAD_MUTEX_INITIALIZER,
                               .started = hr_seconds()};
    return HR_OK;
}

void hr_mirror_free(hr_mirror *mirror)
{
    if (!mirror)
        return;
    for (size_t i = 0; i < mirror->n_files; i++) {
        free(mirror->files[i].name);
        free(mirror->files[i].stamp);
        json_decref(mirror->files[i].failure);
        json_decref(mirror->files[i].states);
        hr_tally_clear(&mirror->files[i].surveyed);
    }
    free(mirror->files);
    free((void *)mirror->names);
    json_decref(mirror->counters);
    json_decref(mirror->earlier);
    hr_journal_close(mirror->journal, false);
    free(mirror);
}

static bool share_folder(const char *a, const char *b)
{
    const char *slash = strrchr(a, '/');
    size_t size = slash ? (size_t)(slash - a) + 1 : 0;
    return strncmp(a, b, size) == 0 && !strchr(b + size, '/');
}

static hr_flush flush_after(const hr_split *split, const hr_split *next, unsigned traits)
{
    if (!(traits & HR_TRANSFORM_SEQUENTIAL))
        return HR_FLUSH_NONE;
    if (!next)
        return HR_FLUSH_ALL;
    return traits & HR_TRANSFORM_BY_FOLDER && !share_folder(split->name, next->name)
               ? HR_FLUSH_FOLDER
               : HR_FLUSH_NONE;
}

static hr_status add_split(hr_mirror *mirror, hr_plan *plan, const hr_split *split, hr_flush flush,
                           hr_error *err)
{
    hr_input_file *file = mirror->n_files ? &mirror->files[mirror->n_files - 1] : NULL;
    if (!file || strcmp(file->name, split->name) != 0) {
        if (!(file = HR_PUSH(mirror->files, mirror->n_files)) ||
            !(file->name = strdup(split->name)) || !(file->stamp = strdup(split->stamp)))
            return hr_no_memory(err);
        file->bytes = split->file_bytes;
        file->first = plan->n_splits;
    }
    HR_TRY(flush ? hr_plan_add(plan, (hr_bytes){0}, 0, 0, err)
                 : hr_plan_add(plan, hr_buf_bytes(&split->data), split->bytes, split->rows, err));
    plan->splits[plan->n_splits - 1].flush = flush;
    plan->splits[plan->n_splits - 1].file = mirror->n_files - 1;
    file->end = plan->n_splits;
    return hr_plan_name(plan, file->name, file->stamp, file->bytes, err);
}

static hr_status group_splits(hr_mirror *mirror, hr_plan *out, const hr_plan *plan, unsigned traits,
                              hr_error *err)
{
    for (size_t i = 0; i < plan->n_splits; i++)
        if (!plan->splits[i].name)
            return hr_fail(err, HR_USAGE, "only a source of files can be mirrored");
    for (size_t i = 0; i < plan->n_splits; i++) {
        const hr_split *split = &plan->splits[i];
        HR_TRY(add_split(mirror, out, split, HR_FLUSH_NONE, err));
        hr_flush flush = flush_after(split, i + 1 < plan->n_splits ? split + 1 : NULL, traits);
        if (flush)
            HR_TRY(add_split(mirror, out, split, flush, err));
    }
    if (!(mirror->names = (const char **)calloc(mirror->n_files + 1, sizeof *mirror->names)))
        return hr_no_memory(err);
    for (size_t i = 0; i < mirror->n_files; i++) {
        mirror->names[i] = mirror->files[i].name;
        mirror->files[i].waiting = mirror->files[i].end - mirror->files[i].first;
    }
    return HR_OK;
}

hr_status hr_mirror_take_plan(hr_run *run, hr_error *err)
{
    unsigned traits = hr_run_traits(run);
    for (const hr_run *stage = run->parent; stage; stage = stage->parent)
        traits |= hr_run_traits(stage);
    hr_plan given = run->plan;
    run->plan = (hr_plan){.declared = hr_type_hold(given.declared)};
    hr_status rc = group_splits(run->mirror, &run->plan, &given, traits, err);
    hr_plan_clear(&given);
    return rc;
}

const char *hr_mirror_location(const hr_run *run)
{
    return run->mirror ? run->mirror->location : NULL;
}

static hr_input_file *file_of(const hr_run *run, size_t task)
{
    return &run->mirror->files[run->plan.splits[task].file];
}

static bool is_failed(hr_mirror *mirror, const hr_input_file *file)
{
    pthread_mutex_lock(&mirror->lock);
    bool failed = file->failure != NULL;
    pthread_mutex_unlock(&mirror->lock);
    return failed;
}

/* What a flush gives are the rows of earlier files, which are still wanted. */
bool hr_mirror_has_failed(const hr_run *run, size_t task)
{
    return run->mirror && !run->plan.splits[task].flush &&
           is_failed(run->mirror, file_of(run, task));
}

bool hr_mirror_skips(const hr_lead *lead, size_t task)
{
    const hr_run *run = lead->run;
    return run->mirror && lead->shape.purpose != HR_PURPOSE_JUDGE &&
           (file_of(run, task)->done || hr_mirror_has_failed(run, task));
}

bool hr_mirror_types_by_file(const hr_lead *lead)
{
    const hr_run *run = lead->run;
    return run->mirror && !run->parent && !run->n_feeders &&
           !(run->source_traits & HR_SOURCE_TYPED) && !run->spec.schema &&
           hr_option_integer(hr_run_options(run), "sample_rows") <= 0;
}

static hr_status add_up(hr_tally *out, const hr_lead *lead, const hr_input_file *file,
                        hr_error *err)
{
    hr_tally_clear(out);
    for (size_t i = file->first; i < file->end; i++)
        HR_TRY(hr_tally_add(out, &lead->results[i].receipt.tally, err));
    return HR_OK;
}

hr_status hr_mirror_add_up(const hr_lead *lead, hr_error *err)
{
    hr_mirror *mirror = lead->run->mirror;
    for (size_t i = 0; i < mirror->n_files; i++)
        HR_TRY(add_up(&mirror->files[i].surveyed, lead, &mirror->files[i], err));
    return HR_OK;
}

const hr_tally *hr_mirror_surveyed(const hr_run *run, size_t task)
{
    return &file_of(run, task)->surveyed;
}

static void count(hr_mirror *mirror, const char *counter, int64_t amount)
{
    pthread_mutex_lock(&mirror->lock);
    hr_count(&mirror->counters, counter, amount);
    pthread_mutex_unlock(&mirror->lock);
}

static hr_status fail_file(hr_mirror *mirror, hr_input_file *file, const char *in,
                           const char *cause, hr_error *err)
{
    char counter[32];
    snprintf(counter, sizeof counter, "failed_%ss", in);
    pthread_mutex_lock(&mirror->lock);
    if (!file->failure) {
        file->failure = json_pack("{s:s, s:s, s:s}", "file", file->name, "in", in, "cause", cause);
        hr_count(&mirror->counters, counter, 1);
    }
    hr_status rc = file->failure ? HR_OK : hr_no_memory(err);
    pthread_mutex_unlock(&mirror->lock);
    return rc;
}

static hr_status publish(hr_lead *lead, hr_input_file *file, hr_origin *origin, hr_error *err)
{
    hr_mirror *mirror = lead->run->mirror;
    const hr_output *output = lead->run->outputs;
    hr_write write = hr_output_write(lead->run, output);
    hr_buf earlier = {0}, outputs = {0};
    hr_task task = {0};
    hr_status rc = hr_checkpoint_outputs(&earlier, mirror, file, err);
    origin->earlier = hr_buf_bytes(&earlier);
    if (rc == HR_OK)
        rc = output->ops->commit_file(output->self, &write, origin, &task, &outputs, err);
    if (rc == HR_OK)
        rc = hr_checkpoint_record(mirror, file, hr_buf_bytes(&outputs), err);
    else if (hr_is_own_fault(rc))
        rc = fail_file(mirror, file, "write", err->message, err);
    pthread_mutex_lock(&mirror->lock);
    hr_count_all(&mirror->counters, task.counters);
    pthread_mutex_unlock(&mirror->lock);
    json_decref(task.counters);
    hr_buf_free(&earlier);
    hr_buf_free(&outputs);
    return rc;
}

static hr_status commit_file(hr_lead *lead, hr_input_file *file, hr_error *err)
{
    const hr_run *run = lead->run;
    hr_mirror *mirror = run->mirror;
    hr_tally total = {0};
    hr_status rc = add_up(&total, lead, file, err);
    if (rc == HR_OK && total.scanned.stale)
        rc = fail_file(mirror, file, "read",
                       "its types changed while it was read; run again, or give a schema", err);
    if (rc == HR_OK && !is_failed(mirror, file) && hr_check_columns(run, &total, err) != HR_OK)
        rc = fail_file(mirror, file, "read", err->message, err);

    const hr_receipt *last = &lead->results[file->end - 1].receipt;
    bool failed = is_failed(mirror, file), flushed = run->plan.splits[file->end - 1].flush;
    size_t first = !failed ? file->first : file->end - (flushed && last->tally.rows_out);
    hr_bytes *receipts = calloc(file->end - file->first, sizeof *receipts);
    for (size_t i = first; receipts && i < file->end; i++)
        receipts[i - first] = hr_buf_bytes(lead->results[i].receipt.outputs);
    hr_origin origin = {.name = file->name,
                        .receipts = receipts,
                        .n_receipts = file->end - first,
                        .flushed = flushed,
                        .type = total.output.type,
                        .names = mirror->names,
                        .n_names = mirror->n_files};
    if (rc == HR_OK && origin.n_receipts)
        rc = receipts ? publish(lead, file, &origin, err) : hr_no_memory(err);
    count(mirror, "source_files", 1);
    count(mirror, "source_size", file->bytes);
    free(receipts);
    hr_tally_clear(&total);
    return rc;
}

hr_status hr_mirror_settle(hr_lead *lead, size_t task, hr_error *err)
{
    const hr_run *run = lead->run;
    if (!run->mirror || lead->shape.purpose == HR_PURPOSE_JUDGE)
        return HR_OK;
    hr_input_file *file = file_of(run, task);
    const json_t *failure = lead->results[task].receipt.failure;
    if (failure)
        HR_TRY(fail_file(run->mirror, file, hr_json_text(failure, "in"),
                         hr_json_text(failure, "cause"), err));
    if (run->parent || lead->shape.purpose != HR_PURPOSE_ROWS || --file->waiting)
        return HR_OK;
    if (!file->done)
        return commit_file(lead, file, err);
    count(run->mirror, "files_skipped", 1);
    return HR_OK;
}

void hr_mirror_summarize(hr_mirror *mirror, json_t **summary)
{
    json_t *failed = json_array();
    pthread_mutex_lock(&mirror->lock);
    for (size_t i = 0; i < mirror->n_files; i++)
        if (mirror->files[i].failure)
            json_array_append(failed, mirror->files[i].failure);
    hr_count_all(summary, mirror->counters);
    hr_count(summary, "files", (int64_t)mirror->n_files);
    pthread_mutex_unlock(&mirror->lock);
    json_object_set_new(*summary, "failed_files", failed);
}

hr_status hr_mirror_check(const hr_run *run, hr_error *err)
{
    const hr_mirror *mirror = run->mirror;
    bool relays = hr_run_traits(run) & HR_TRANSFORM_SEQUENTIAL;
    const json_t *first = NULL;
    size_t failed = 0;
    for (size_t i = mirror->n_files; i-- > 0;) {
        failed += mirror->files[i].failure != NULL;
        first = mirror->files[i].failure ? mirror->files[i].failure : first;
    }
    if (!failed)
        return HR_OK;
    return hr_fail(err, HR_DATA, "%zu of %zu files failed%s; %s%.200s: %.700s", failed,
                   mirror->n_files,
                   failed == mirror->n_files ? ""
                   : relays                  ? ", so others may lack rows until a resume"
                                             : ", and the others are done",
                   failed > 1 ? "the first is " : "", hr_json_text(first, "file"),
                   hr_json_text(first, "cause"));
}
