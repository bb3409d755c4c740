/* Turns a path, a folder, a glob or a pipe into files. */
#ifndef HR_FIND_H
#define HR_FIND_H

#include "connector/files/format.h"

/* One of a source's locations. */
typedef struct hr_root {
    size_t index;
    hr_address address;
    const hr_store *store;
    bool standard_input;
    int spool; /* a pipe's copy, once it is made; else -1 */
} hr_root;

typedef struct hr_found {
    struct hr_found_file {
        size_t root;
        size_t base;    /* how much of its path is the folder that was searched, with the slash */
        hr_piece whole; /* owns its name and path */
    } *files;
    size_t count;
} hr_found;

/* Its path within the source. */
static inline const char *hr_found_name(const struct hr_found_file *file)
{
    const char *name = file->whole.file.path + file->base;
    return name + (*name == '/');
}

/* Appends the root's files in order; HR_NOT_FOUND for none. `options` are the source's, and
 * `mirror` is a scan's. */
hr_status hr_find_files(hr_found *found, hr_root *root, const hr_options *options,
                        const char *mirror, hr_context *context, hr_error *err);
/* Appends all visible files below a folder, each with the format of its suffix or NULL. A name is
 * the rest of the path, from its slash. */
hr_status hr_find_below(hr_found *found, const hr_store *store, const char *folder,
                        hr_context *context, hr_error *err);
void hr_found_file_free(struct hr_found_file *file);
void hr_found_free(hr_found *found);

#endif
