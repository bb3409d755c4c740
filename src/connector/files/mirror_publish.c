/* Turns the staged pieces of one input into its output files. */
#include "column/lattice.h"
#include "connector/files/choose.h"
#include "connector/files/mirror.h"

typedef struct table {
    json_t *pieces;
    hr_type *type; /* NULL if it has no rows */
    json_t *files; /* the one staged file that has all its rows */
    char *name;
    char *suffix; /* of a file that a step gave as bytes; else NULL */
} table;

typedef struct publication {
    const hr_stage *stage;
    const hr_origin *origin;
    hr_task *task;
    table *tables;
    size_t n_tables, n_own; /* the rest came of a flush */
    bool open;              /* the last table takes more rows */
    int64_t n_empty, n_renamed, rows, bytes;
    json_t *published;
} publication;

static hr_status add_table(publication *p, hr_error *err)
{
    table *added = HR_PUSH(p->tables, p->n_tables);
    return added && (added->pieces = json_array()) ? HR_OK : hr_no_memory(err);
}

static hr_status add_empty_table(publication *p, hr_error *err)
{
    const hr_target *target = p->stage->target;
    p->n_empty++;
    return !target->skip_empty && target->format->create && p->origin->type ? add_table(p, err)
                                                                            : HR_OK;
}

static hr_status add_run(publication *p, const json_t *run, hr_error *err)
{
    json_t *pieces = json_object_get(run, "pieces");
    bool was_open = p->open;
    p->open = !hr_json_flag(run, "ended");
    if (!json_array_size(pieces))
        return was_open ? HR_OK : add_empty_table(p, err);
    if (!was_open)
        HR_TRY(add_table(p, err));
    table *last = &p->tables[p->n_tables - 1];
    if (hr_json_text(run, "suffix")) {
        last->files = json_incref(pieces);
        return (last->suffix = strdup(hr_json_text(run, "suffix"))) ? HR_OK : hr_no_memory(err);
    }
    hr_type *own;
    HR_TRY(hr_type_from_json(&own, json_object_get(run, "type"), err));
    hr_type *joined = hr_schema_join(last->type, own);
    hr_type_free(own);
    hr_type_free(last->type);
    last->type = joined;
    for (size_t i = 0; i < json_array_size(pieces); i++)
        p->rows += hr_json_integer(json_array_get(pieces, i), "rows");
    return joined && json_array_extend(last->pieces, pieces) == 0 ? HR_OK : hr_no_memory(err);
}

static hr_status add_receipt(publication *p, hr_bytes receipt, hr_error *err)
{
    json_t *runs;
    HR_TRY(hr_json_load(&runs, receipt, "a receipt", err));
    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < json_array_size(runs); i++)
        rc = add_run(p, json_array_get(runs, i), err);
    json_decref(runs);
    return rc;
}

static hr_status find_tables(publication *p, hr_error *err)
{
    const hr_origin *origin = p->origin;
    size_t own = origin->n_receipts - origin->flushed;
    for (size_t i = 0; i < own; i++)
        HR_TRY(add_receipt(p, origin->receipts[i], err));
    p->n_own = p->n_tables;
    p->open = false;
    if (origin->flushed)
        HR_TRY(add_receipt(p, origin->receipts[own], err));
    /* With no type either, a step is holding the rows for a later file. */
    return p->n_tables || p->n_empty || !origin->type ? HR_OK : add_empty_table(p, err);
}

static hr_status complete(const publication *p, table *own, hr_error *err)
{
    hr_type *settled = hr_schema_settle(own->type ? own->type : p->origin->type), *type = NULL;
    hr_status rc =
        settled ? hr_final_type(&type, p->stage->target, settled, err) : hr_no_memory(err);
    if (rc == HR_OK)
        rc = hr_pieces_complete(&own->files, p->stage, own->pieces, type, err);
    hr_type_free(settled);
    hr_type_free(type);
    return rc;
}

/* As Data Prep Kit counts: a lone table has no number, and a flush's go on from the file's own. */
static int64_t number_of(const publication *p, size_t index)
{
    return (int64_t)index - (p->n_own == 1 || p->n_tables == 1);
}

static hr_status choose_name(publication *p, hr_namer *namer, size_t index, hr_error *err)
{
    hr_path name;
    bool renamed;
    HR_TRY(hr_namer_choose(namer, p->origin, number_of(p, index), p->tables[index].suffix, &name,
                           &renamed, err));
    p->n_renamed += renamed;
    return (p->tables[index].name = strdup(name.text)) ? HR_OK : hr_no_memory(err);
}

static hr_status move_into_place(publication *p, const table *own, hr_error *err)
{
    const hr_store *store = p->stage->store;
    hr_path staged, path = hr_path_join(p->stage->path.text, own->name);
    hr_file file;
    HR_TRY(hr_find_staged(p->stage, hr_json_text(json_array_get(own->files, 0), "file"), &staged,
                          &file, err));
    if (own == p->tables && strchr(own->name, '/'))
        HR_TRY(store->arrow->make_folder(store->fs, hr_path_parent(path.text).text, err));
    HR_TRY(store->arrow->move(store->fs, &file, path.text, err));
    if (!store->local)
        HR_TRY(hr_store_stat(store, path.text, &file, err));
    p->bytes += file.size;
    return json_object_set_new(p->published, own->name, json_string(hr_stamp_of(&file).text)) == 0
               ? HR_OK
               : hr_no_memory(err);
}

/* Removes those of `files` that `spared` lacks. */
static hr_status retire(const publication *p, hr_namer *namer, json_t *files, const json_t *spared,
                        hr_error *err)
{
    const char *name;
    const json_t *stamp;
    json_object_foreach (files, name, stamp)
        if (!json_object_get(spared, name))
            HR_TRY(hr_namer_retire(namer, p->stage->store, p->stage->path.text, name,
                                   p->origin->name, err));
    return HR_OK;
}

static hr_status retire_earlier(const publication *p, hr_namer *namer, hr_error *err)
{
    if (!p->origin->earlier.size)
        return HR_OK;
    json_t *earlier;
    HR_TRY(hr_json_load(&earlier, p->origin->earlier, "the checkpoint", err));
    hr_status rc = retire(p, namer, json_object_get(earlier, "files"), p->published, err);
    json_decref(earlier);
    return rc;
}

/* Pieces that were joined go at once, so that a job needs little more room than its output. */
static void clear_table(const hr_stage *stage, table *own)
{
    const char *whole = hr_json_text(json_array_get(own->files, 0), "file");
    for (size_t i = 0; i < json_array_size(own->pieces); i++) {
        const char *name = hr_json_text(json_array_get(own->pieces, i), "file");
        if (name && (!whole || strcmp(name, whole) != 0))
            hr_store_remove(stage->store, hr_path_join(stage->staging.text, name).text,
                            &(hr_error){0});
    }
    json_decref(own->pieces);
    json_decref(own->files);
    hr_type_free(own->type);
    free(own->name);
    free(own->suffix);
}

static hr_status publish(publication *p, hr_namer *namer, hr_buf *outputs, hr_error *err)
{
    HR_TRY(find_tables(p, err));
    for (size_t i = 0; i < p->n_tables; i++) {
        HR_TRY(choose_name(p, namer, i, err));
        if (!p->tables[i].files)
            HR_TRY(complete(p, &p->tables[i], err));
    }
    for (size_t i = 0; i < p->n_tables; i++)
        if (move_into_place(p, &p->tables[i], err) != HR_OK)
            return hr_error_at(err, "%s", p->tables[i].name);
    HR_TRY(retire_earlier(p, namer, err));
    if (!p->n_tables)
        return HR_OK;
    return hr_json_dump_new(
        outputs, json_pack("{ss sO}", "input", p->origin->name, "files", p->published), err);
}

static void count(const publication *p, const char *counter, int64_t amount)
{
    if (amount)
        hr_task_count(p->task, counter, amount);
}

hr_status hr_publish_outputs(const hr_stage *stage, hr_namer *namer, const hr_origin *origin,
                             hr_task *task, hr_buf *outputs, hr_error *err)
{
    publication p = {.stage = stage, .origin = origin, .task = task, .published = json_object()};
    hr_status rc = publish(&p, namer, outputs, err);
    if (rc == HR_OK) {
        count(&p, "result_files", (int64_t)p.n_tables);
        count(&p, "result_size", p.bytes);
        count(&p, "result_doc_count", p.rows);
        count(&p, "empty_tables", p.n_empty);
        count(&p, "renamed_files", p.n_renamed);
    } else {
        retire(&p, namer, p.published, NULL, &(hr_error){0});
    }
    for (size_t i = 0; i < p.n_tables; i++)
        clear_table(stage, &p.tables[i]);
    free(p.tables);
    json_decref(p.published);
    return rc;
}

static hr_status check_files(const hr_stage *stage, hr_namer *namer, const json_t *outputs,
                             bool *whole, hr_error *err)
{
    json_t *files = json_object_get(outputs, "files");
    const char *input = hr_json_text(outputs, "input"), *name;
    const json_t *stamp;
    *whole = files && input;
    json_object_foreach (*whole ? files : NULL, name, stamp) {
        hr_file file;
        hr_path path = hr_path_join(stage->path.text, name);
        HR_TRY(hr_store_stat(stage->store, path.text, &file, err));
        *whole &= file.kind == HR_FILE_REGULAR && json_is_string(stamp) &&
                  strcmp(hr_stamp_of(&file).text, json_string_value(stamp)) == 0 &&
                  hr_namer_keep(namer, name, input);
    }
    return HR_OK;
}

hr_status hr_outputs_are_whole(const hr_stage *stage, hr_namer *namer, hr_bytes outputs, bool *out,
                               hr_error *err)
{
    json_t *json;
    HR_TRY(hr_json_load(&json, outputs, "the checkpoint", err));
    hr_status rc = check_files(stage, namer, json, out, err);
    json_decref(json);
    return rc;
}
