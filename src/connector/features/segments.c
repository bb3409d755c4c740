#include "connector/features/segments.h"

#include "plugin/disk.h"

hr_target hr_segments_target(const hr_log *log, atomic_int *writers)
{
    return (hr_target){.context = log->context,
                       .options = log->options,
                       .format = &hr_parquet_format,
                       .compression = "lz4", /* Snappy is slow to undo on hashes */
                       .writers = writers};
}

hr_stage hr_segments_stage(const hr_log *log, const hr_target *target, const char *run)
{
    return (hr_stage){.target = target,
                      .store = &log->store,
                      .run = run,
                      .staging = hr_path_join(log->root.text, HR_SEGMENTS),
                      .in_place = true};
}

static hr_path folder_of(const hr_stage *stage)
{
    return hr_path_join(stage->staging.text, stage->run);
}

hr_status hr_segments_begin(const hr_stage *stage, hr_error *err)
{
    const hr_store *store = stage->store;
    return store->local ? store->arrow->make_folder(store->fs, folder_of(stage).text, err) : HR_OK;
}

typedef struct securing {
    const hr_stage *stage;
    const json_t *list;
} securing;

static hr_status secure_file(void *user, size_t index, hr_error *err)
{
    const securing *all = user;
    hr_path path;
    hr_file file;
    HR_TRY(hr_find_staged(all->stage, hr_json_text(json_array_get(all->list, index), "file"), &path,
                          &file, err));
    return all->stage->store->local ? hr_disk_sync(path.text, err) : HR_OK;
}

hr_status hr_segments_secure(const hr_stage *stage, const json_t *list, hr_error *err)
{
    hr_context *context = stage->target->context;
    HR_TRY(context->parallel_for(context, json_array_size(list), secure_file,
                                 &(securing){stage, list}, err));
    if (!stage->store->local)
        return HR_OK;
    HR_TRY(hr_disk_sync(folder_of(stage).text, err));
    return hr_disk_sync(stage->staging.text, err);
}

void hr_segments_discard(const hr_stage *stage)
{
    hr_store_remove(stage->store, folder_of(stage).text, &(hr_error){0});
}
