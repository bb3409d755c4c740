/* The second half of a commit: gives the staged files their final names. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/json.h"
#include "connector/files/disk.h"
#include "connector/files/intent.h"
#include "connector/files/pieces.h"
#include "connector/files/stage.h"

#define PART_PREFIX "part-"

static const char *move_name(const json_t *move, size_t side)
{
    return json_string_value(json_array_get(move, side));
}

/* Each append takes a number above all that are there, so that its parts sort after them. */
static long next_generation(const hr_listing *listing)
{
    long next = 0;
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = hr_path_name(listing->files[i].path);
        long number =
            hr_starts_with(name, PART_PREFIX) ? strtol(name + strlen(PART_PREFIX), NULL, 10) : -1;
        if (number >= next && number < INT32_MAX)
            next = number + 1;
    }
    return next;
}

static json_t *final_name(const hr_stage *stage, long generation, size_t index)
{
    const hr_target *target = stage->target;
    if (stage->is_file)
        return json_string(hr_path_name(stage->path.text));
    return json_sprintf(
        PART_PREFIX "%05ld-%06zu-%s%s%s", generation, index, stage->run,
        target->format->suffixes[0],
        hr_compression_suffix(target->format->compresses_itself ? NULL : target->compression));
}

static hr_status draw_up(json_t *intent, const hr_stage *stage, const json_t *names,
                         const hr_listing *old, hr_error *err)
{
    json_t *moves = json_object_get(intent, "moves"), *name;
    bool overwrite = stage->target->mode == HR_MODE_OVERWRITE;
    long generation = overwrite ? 0 : next_generation(old);
    size_t i;
    json_array_foreach (names, i, name)
        if (json_array_append_new(moves, json_pack("[Oo]", name, final_name(stage, generation, i))))
            return hr_no_memory(err);
    for (i = 0; overwrite && i < old->count; i++) {
        const char *doomed = hr_path_name(old->files[i].path);
        if (*doomed == '.' || strcmp(doomed, HR_MANIFEST) == 0 || strcmp(doomed, "lost+found") == 0)
            continue;
        if (json_array_append_new(json_object_get(intent, "remove"), json_string(doomed)) != 0)
            return hr_fail(err, HR_DATA, "the name \"%s\" is not UTF-8; remove that file", doomed);
    }
    return HR_OK;
}

/* Builds the new folder from links, so that a try that fails or is killed has changed nothing. */
static bool try_exchange(const hr_stage *stage, const json_t *moves, bool durable)
{
    hr_path fresh = hr_path_join(stage->staging.text, "folder");
    hr_error ignored;
    if (hr_store_remove(stage->store, fresh.text, &ignored) != HR_OK ||
        mkdir(fresh.text, ACCESSPERMS) != 0)
        return false;
    size_t i;
    const json_t *move;
    json_array_foreach (moves, i, move)
        if (link(hr_path_join(stage->staging.text, move_name(move, 0)).text,
                 hr_path_join(fresh.text, move_name(move, 1)).text) != 0)
            return false;
    hr_path manifest = hr_path_join(fresh.text, HR_MANIFEST);
    if (hr_store_write(stage->store, manifest.text, (hr_bytes){0}, &ignored) != HR_OK ||
        (durable && hr_disk_sync(fresh.text, &ignored) != HR_OK) ||
        !hr_disk_exchange(fresh.text, stage->path.text))
        return false;
    if (durable)
        hr_disk_sync(hr_path_parent(stage->path.text).text, &ignored);
    return true;
}

static hr_status publish_folder(hr_stage *stage, const hr_occupant *old, const json_t *intent,
                                hr_error *err)
{
    const hr_store *store = stage->store;
    hr_path inside = hr_stage_inside(stage);
    if (strcmp(stage->staging.text, inside.text) != 0) {
        bool whole = stage->target->mode == HR_MODE_OVERWRITE || old->file.kind == HR_FILE_MISSING;
        if (whole && try_exchange(stage, json_object_get(intent, "moves"), old->exists)) {
            hr_stage_discard(stage);
            return HR_OK;
        }
        HR_TRY(store->arrow->make_folder(store->fs, stage->path.text, err));
        HR_TRY(store->arrow->move(store->fs, &(hr_file){.path = stage->staging.text}, inside.text,
                                  err));
        stage->staging = inside;
    }
    HR_TRY(hr_intent_record(store, inside.text, HR_INTENT_FOLDER, intent, err));
    return hr_intent_carry_out(store, inside.text, HR_INTENT_FOLDER, err);
}

static hr_status publish_file(const hr_stage *stage, const json_t *intent, hr_error *err)
{
    const char *staging = stage->staging.text;
    const char *name = move_name(json_array_get(json_object_get(intent, "moves"), 0), 0);
    if (stage->store->local)
        hr_disk_copy_access(stage->path.text, hr_path_join(staging, name).text);
    HR_TRY(hr_intent_record(stage->store, staging, HR_INTENT_FILE, intent, err));
    return hr_intent_carry_out(stage->store, staging, HR_INTENT_FILE, err);
}

/* The target is looked at again, for it may have changed while the job ran. */
static hr_status publish(hr_stage *stage, const json_t *names, hr_error *err)
{
    json_t *intent = json_pack("{s[] s[]}", "moves", "remove");
    int lock;
    hr_occupant old;
    hr_status rc = hr_stage_inspect(stage, &lock, &old, err);
    if (rc != HR_OK || (rc = hr_stage_check_mode(stage, &old, err)) != HR_OK ||
        (rc = draw_up(intent, stage, names, &old.listing, err)) != HR_OK ||
        (rc = hr_check_cancel(stage->target->context, err)) != HR_OK)
        goto done;
    if (stage->ignored)
        hr_stage_discard(stage);
    else if (stage->is_file)
        rc = publish_file(stage, intent, err);
    else
        rc = publish_folder(stage, &old, intent, err);
done:
    hr_disk_unlock(lock);
    hr_listing_free(&old.listing);
    json_decref(intent);
    return rc;
}

static bool replaces(const hr_stage *stage)
{
    return stage->target->mode == HR_MODE_OVERWRITE &&
           strcmp(stage->anchor.text, stage->path.text) == 0;
}

/* Every staged file must be there before the first is published, and on the disk before the data
 * that it replaces goes. */
static hr_status secure(const hr_stage *stage, const json_t *names, hr_error *err)
{
    const hr_store *store = stage->store;
    size_t i;
    const json_t *name;
    json_array_foreach (names, i, name) {
        hr_path path;
        hr_file file;
        HR_TRY(hr_check_cancel(stage->target->context, err));
        HR_TRY(hr_find_staged(stage, json_string_value(name), &path, &file, err));
        if (replaces(stage) && store->local)
            HR_TRY(hr_disk_sync(path.text, err));
    }
    return HR_OK;
}

/* A file is published when its staging is spent and it is no longer the one that `begin` saw. */
static hr_status resume_file(const hr_stage *stage, bool *done, hr_error *err)
{
    const hr_store *store = stage->store;
    HR_TRY(hr_intent_exists(store, stage->staging.text, HR_INTENT_FILE, done, err));
    if (*done)
        return hr_intent_carry_out(store, stage->staging.text, HR_INTENT_FILE, err);
    hr_file file;
    HR_TRY(hr_store_stat(store, stage->path.text, &file, err));
    if (file.kind != HR_FILE_REGULAR || file.mtime == stage->mtime)
        return HR_OK;
    hr_listing staged;
    hr_status rc = hr_store_list(store, stage->staging.text, false, &staged, err);
    *done = rc == HR_OK && !staged.count;
    hr_listing_free(&staged);
    return rc;
}

/* A folder is published when it holds no intent, and a part of this run. */
static hr_status resume_folder(hr_stage *stage, bool *done, hr_error *err)
{
    int lock;
    hr_occupant now;
    hr_status rc = hr_stage_inspect(stage, &lock, &now, err);
    hr_disk_unlock(lock);
    for (size_t i = 0; i < now.listing.count; i++) {
        const char *path = now.listing.files[i].path;
        if (!strstr(hr_path_name(path), stage->run))
            continue;
        if (hr_is_staging(path))
            stage->staging = hr_stage_inside(stage);
        else
            *done = true;
    }
    hr_listing_free(&now.listing);
    return rc;
}

hr_status hr_stage_commit(hr_stage *stage, const json_t *pieces, const hr_type *type, hr_error *err)
{
    bool done = stage->ignored, overwrite = stage->target->mode == HR_MODE_OVERWRITE;
    /* An old folder is still replaced, by one with an empty part. */
    if (stage->target->skip_empty && !json_array_size(pieces)) {
        if (overwrite && stage->is_file)
            HR_TRY(hr_store_remove(stage->store, stage->path.text, err));
        done = stage->is_file || !replaces(stage);
    }
    if (!done)
        HR_TRY(stage->is_file ? resume_file(stage, &done, err) : resume_folder(stage, &done, err));
    if (done) {
        hr_stage_discard(stage);
        return HR_OK;
    }
    json_t *names;
    HR_TRY(hr_pieces_complete(&names, stage, pieces, type, err));
    hr_status rc = secure(stage, names, err);
    if (rc == HR_OK)
        rc = publish(stage, names, err);
    json_decref(names);
    return rc;
}
