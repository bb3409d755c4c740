#include "connector/files/choose.h"

#include <stdio.h>

#include "plugin/options.h"

#define LARGEST_REPORT ((int64_t)(64 * HR_MIB))

hr_stamp hr_stamp_of(const hr_file *file)
{
    hr_stamp stamp;
    snprintf(stamp.text, sizeof stamp.text, "%lld %lld", (long long)file->size,
             (long long)file->mtime);
    return stamp;
}

bool hr_is_job_report(const hr_store *store, const hr_file *file)
{
    if (strcmp(hr_path_name(file->path), "metadata.json") != 0 || file->size > LARGEST_REPORT)
        return false;
    hr_error ignored;
    hr_buf text = {0};
    json_t *json = NULL;
    bool is_report = hr_store_read_range(store, file, 0, file->size, &text, &ignored) == HR_OK &&
                     hr_json_load(&json, hr_buf_bytes(&text), "", &ignored) == HR_OK &&
                     json_object_get(json, "job details");
    json_decref(json);
    hr_buf_free(&text);
    return is_report;
}

/* A URL without its login and its parameters. */
static hr_bytes bucket_of(const char *origin)
{
    const char *end = strchrnul(origin, '?'), *start = strstr(origin, "://") + strlen("://");
    const char *login_end = memrchr(start, '@', (size_t)(end - start));
    start = login_end && !hr_starts_with(origin, "abfs") ? login_end + 1 : start;
    return (hr_bytes){(const uint8_t *)start, (size_t)(end - start)};
}

hr_status hr_locate_target(hr_path *out, const hr_root *root, const char *location, hr_error *err)
{
    *out->text = '\0';
    if (!*location)
        return HR_OK;
    hr_address target;
    hr_status rc = hr_address_parse(&target, location, err);
    const char *own = root->address.origin;
    if (rc == HR_OK &&
        (own && target.origin ? hr_bytes_equal(bucket_of(own), bucket_of(target.origin))
                              : own == target.origin))
        rc = hr_store_locate(out, root->store, &target, err);
    hr_address_free(&target);
    return rc;
}

hr_status hr_check_choice(const hr_options *options, hr_error *err)
{
    if (hr_option_json(options, "max_files") && hr_option_json(options, "sample_files"))
        return hr_fail(err, HR_USAGE, "use either max_files or sample_files");
    return HR_OK;
}

static bool is_in_data_set(const struct hr_found_file *file, const char *set)
{
    const char *path = file->whole.file.path;
    size_t size = strlen(set);
    while (size && set[size - 1] == '/')
        size--;
    for (const char *end = path + file->base; (end = strchr(end, '/')); end++)
        if ((size_t)(end - path) >= size && strncmp(end - size, set, size) == 0)
            return true;
    return false;
}

static void keep_only(hr_found *found, const bool *wanted)
{
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++)
        if (wanted[i])
            found->files[kept++] = found->files[i];
        else
            hr_found_file_free(&found->files[i]);
    found->count = kept;
}

static hr_status keep_data_sets(hr_found *found, const json_t *sets, bool *wanted, hr_error *err)
{
    for (size_t i = 0; i < found->count; i++)
        for (size_t j = 0; j < json_array_size(sets); j++)
            wanted[i] |=
                is_in_data_set(&found->files[i], json_string_value(json_array_get(sets, j)));
    keep_only(found, wanted);
    if (!found->count)
        return hr_fail(err, HR_NOT_FOUND,
                       "no input file is in a folder that data_sets names; check its spelling");
    return HR_OK;
}

static void share_base(hr_found *found)
{
    const char *first = found->files->whole.file.path;
    size_t base = found->files->base;
    for (const struct hr_found_file *file = found->files; file < found->files + found->count;
         file++)
        while (base && (base > file->base || first[base - 1] != '/' ||
                        strncmp(first, file->whole.file.path, base) != 0))
            base--;
    for (size_t i = 0; i < found->count; i++)
        found->files[i].base = base;
}

/* The sample follows from the run's id, so one run always draws the same. */
static void keep_some(hr_found *found, const hr_scan *scan, size_t count, bool at_random,
                      bool *wanted)
{
    size_t candidates = 0;
    for (size_t i = 0; i < found->count; i++) {
        const struct hr_found_file *file = &found->files[i];
        wanted[i] = scan->did_file &&
                    scan->did_file(scan, hr_found_name(file), hr_stamp_of(&file->whole.file).text);
        candidates += !wanted[i];
    }
    uint64_t seed = hr_mix(strtoull(found->files->whole.context->run, NULL, 16));
    for (size_t i = 0; count && candidates; i++) {
        if (wanted[i])
            continue;
        wanted[i] = !at_random || hr_mix(seed + i) % candidates < count;
        count -= wanted[i];
        candidates--;
    }
    keep_only(found, wanted);
}

hr_status hr_choose_files(hr_found *found, const hr_options *options, const hr_scan *scan,
                          hr_error *err)
{
    const json_t *sets = hr_option_json(options, "data_sets");
    int64_t sample = hr_option_integer(options, "sample_files"),
            count = HR_MAX(sample, hr_option_integer(options, "max_files"));
    bool *wanted = calloc(found->count + 1, sizeof *wanted);
    if (!wanted)
        return hr_no_memory(err);
    hr_status rc = json_array_size(sets) ? keep_data_sets(found, sets, wanted, err) : HR_OK;
    if (found->count)
        share_base(found);
    if (found->count && count >= 0)
        keep_some(found, scan, (size_t)count, sample >= 0, wanted);
    free(wanted);
    return rc;
}
