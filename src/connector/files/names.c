#include "connector/files/names.h"

#include <stdio.h>

#include "connector/files/format.h"

static size_t stem_size(const char *input)
{
    const char *name = hr_path_name(input);
    size_t size = strlen(name) - strlen(hr_compression_suffix(hr_compression_of(name)));
    const char *dot = memrchr(name, '.', size);
    return (size_t)((dot && dot > name ? dot : name + size) - input);
}

/* Of the inputs with one stem, the heir is the one that has the outputs' suffix, else the first. */
static hr_status find_heirs(hr_namer *namer, const hr_origin *origin, hr_error *err)
{
    json_t *heirs = json_object();
    for (size_t i = 0; heirs && i < origin->n_names; i++) {
        const char *input = origin->names[i];
        size_t size = stem_size(input);
        if ((!json_object_getn(heirs, input, size) || strcmp(input + size, namer->suffix) == 0) &&
            json_object_setn_new(heirs, input, size, json_string(input)) != 0) {
            json_decref(heirs);
            heirs = NULL;
        }
    }
    return (namer->heirs = heirs) ? HR_OK : hr_no_memory(err);
}

static bool is_free_for(const json_t *table, const char *key, size_t size, const char *input)
{
    const char *holder = json_string_value(json_object_getn(table, key, size));
    return !holder || strcmp(holder, input) == 0;
}

static bool claim(hr_namer *namer, const char *output, const char *input)
{
    namer->owners = namer->owners ? namer->owners : json_object();
    return is_free_for(namer->owners, output, strlen(output), input) &&
           json_object_set_new(namer->owners, output, json_string(input)) == 0;
}

/* Tries the name that starts with the first `size` bytes of the input's. */
static bool try_name(hr_namer *namer, const char *input, size_t size, int64_t number,
                     const char *suffix, hr_path *out)
{
    char tail[24] = "";
    if (number >= 0)
        snprintf(tail, sizeof tail, "_%lld", (long long)number);
    int length = snprintf(out->text, sizeof out->text, "%.*s%s%s", (int)size, input, tail,
                          suffix ? suffix : namer->suffix);
    return length < HR_PATH_SIZE && is_free_for(namer->heirs, input, size, input) &&
           is_free_for(namer->heirs, out->text, size + strlen(tail), input) &&
           claim(namer, out->text, input);
}

hr_status hr_namer_choose(hr_namer *namer, const hr_origin *origin, int64_t number,
                          const char *suffix, hr_path *out, bool *renamed, hr_error *err)
{
    const char *input = origin->name;
    if (!hr_path_leads_down(input))
        return hr_fail(err, HR_USAGE,
                       "its output would lie outside the folder; name the inputs without \"..\"");
    pthread_mutex_lock(&namer->lock);
    hr_status rc = namer->heirs ? HR_OK : find_heirs(namer, origin, err);
    *renamed = rc == HR_OK && !try_name(namer, input, stem_size(input), number, suffix, out);
    if (*renamed && !try_name(namer, input, strlen(input), number, suffix, out))
        rc = hr_fail(err, HR_EXISTS, "the name %.500s is another input's; rename one of them",
                     out->text);
    pthread_mutex_unlock(&namer->lock);
    return rc;
}

bool hr_namer_keep(hr_namer *namer, const char *output, const char *input)
{
    pthread_mutex_lock(&namer->lock);
    bool kept = claim(namer, output, input);
    pthread_mutex_unlock(&namer->lock);
    return kept;
}

/* The lock is held throughout, or another input could publish under the name in between. */
hr_status hr_namer_retire(hr_namer *namer, const hr_store *store, const char *folder,
                          const char *output, const char *input, hr_error *err)
{
    hr_file file = {0};
    hr_path path = hr_path_join(folder, output);
    pthread_mutex_lock(&namer->lock);
    hr_status rc =
        hr_path_leads_down(output) && is_free_for(namer->owners, output, strlen(output), input)
            ? hr_store_stat(store, path.text, &file, err)
            : HR_OK;
    if (rc == HR_OK && file.kind == HR_FILE_REGULAR)
        rc = store->arrow->remove(store->fs, &file, err);
    pthread_mutex_unlock(&namer->lock);
    return rc;
}

void hr_namer_clear(hr_namer *namer)
{
    json_decref(namer->heirs);
    json_decref(namer->owners);
    pthread_mutex_destroy(&namer->lock);
}
