/* What the files of the sink share. A message gives only the cause; sink.c adds the target. */
#ifndef HR_TARGET_H
#define HR_TARGET_H

#include <stdio.h>

#include "connector/files/format.h"

typedef enum hr_mode { HR_MODE_ERROR, HR_MODE_APPEND, HR_MODE_OVERWRITE, HR_MODE_IGNORE } hr_mode;

/* What the user asked for. */
typedef struct hr_target {
    hr_context *context;
    const hr_options *options;
    hr_address address;
    hr_store store;
    const hr_format_ops *format;
    const char *compression;
    hr_mode mode;
    const json_t *partition_by;            /* column names, or NULL */
    int64_t min_rows, max_rows, max_bytes; /* of a file; 0 for no limit */
    atomic_int *writers;                   /* that are open in this process */
    bool skip_empty;
    bool one_type;   /* a piece's batches never widen, so none need be held */
    bool has_suffix; /* it is one file, unless a folder of that name is there */
} hr_target;

static inline hr_status hr_at_target(const hr_target *target, hr_status rc, hr_error *err)
{
    return rc == HR_OK || rc == HR_CANCELLED ? rc : hr_error_at(err, "%s", target->address.name);
}

/* One job's write to a target, as `begin` found it. */
typedef struct hr_stage {
    const hr_target *target;
    const hr_store *store;
    const char *run;
    hr_path path;    /* the target, with links resolved */
    hr_path staging; /* the hidden folder of this job's pieces */
    hr_path anchor;  /* the nearest path, from the target up, that was there before */
    int64_t mtime;   /* of the file that was at `path` */
    bool is_file;
    bool ignored;  /* the target exists and the mode is "ignore" */
    bool in_place; /* pieces are never moved, so they lie in a folder of the run, with a suffix */
} hr_stage;

typedef struct hr_piece_name {
    char text[4 * HR_NONCE_SIZE];
} hr_piece_name;

/* A new one, within the staging folder. */
static inline hr_piece_name hr_stage_name(const hr_stage *stage)
{
    char nonce[HR_NONCE_SIZE];
    hr_piece_name name;
    hr_nonce(nonce);
    if (stage->in_place)
        snprintf(name.text, sizeof name.text, "%s/%s%s", stage->run, nonce,
                 stage->target->format->suffixes[0]);
    else
        snprintf(name.text, sizeof name.text, ".%s", nonce);
    return name;
}

/* A file to write in the staging folder; `path` is filled in. */
static inline hr_part hr_stage_part(const hr_stage *stage, const char *name, const hr_type *type,
                                    hr_path *path)
{
    size_t memory = stage->target->context->writer_bytes;
    /* The size of what a writer still holds is only a guess. */
    if (stage->target->max_bytes)
        memory = HR_MIN(memory, (size_t)stage->target->max_bytes / 4);
    *path = hr_path_join(stage->staging.text, name);
    return (hr_part){.store = stage->store,
                     .path = path->text,
                     .compression = stage->target->compression,
                     .type = type,
                     .options = stage->target->options,
                     .context = stage->target->context,
                     .memory = memory,
                     .threads = 1};
}

#endif
