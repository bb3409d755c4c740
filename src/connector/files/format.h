/* A file format is a const table. Its messages give only the cause. */
#ifndef HR_FORMAT_H
#define HR_FORMAT_H

#include "column/batch.h"
#include "connector/files/store.h"
#include "plugin/context.h"

#define HR_FORMAT_NAMES "json|parquet"

typedef struct hr_format_ops hr_format_ops;
typedef struct hr_planner hr_planner;
typedef struct hr_buffers hr_buffers;

/* A file, or a part of one. */
typedef struct hr_piece {
    const hr_store *store;
    hr_context *context;
    const hr_format_ops *format;
    const char *name;        /* for messages */
    const char *compression; /* of the whole file, as its suffix says; or NULL */
    hr_file file;
    int64_t start, end; /* bytes or row groups; `end` is -1 for the end of the file */
    int layout;         /* what `cut` learned from the head of the file; 0 for nothing */
} hr_piece;

/* A file to write. */
typedef struct hr_part {
    const hr_store *store;
    const char *path;
    const char *compression;
    const hr_type *type; /* of every batch, if the format is typed */
    size_t memory;
    bool plain;
} hr_part;

struct hr_format_ops {
    const char *name;
    const char *const *suffixes; /* the first is the one written */
    const char *compressions;    /* as the choices of an option */
    const char *compression;     /* the default */
    /* A typed file has one schema and compresses its own insides. Other files are compressed whole,
     * and may be joined end to end. */
    bool typed;

    /* Gives a large, uncompressed file to the planner in pieces. */
    hr_status (*cut)(const hr_piece *whole, const hr_scan *scan, hr_planner *planner,
                     hr_error *err);
    /* The arguments outlive the reader, and `buffers` its blocks. *reader must be closed either
     * way. A block's position is that of its first byte, or row, in the file. */
    hr_status (*open)(void **reader, const hr_piece *piece, const hr_scan *scan,
                      hr_buffers *buffers, hr_error *err);
    /* On HR_DATA, out->position may be set to 1 + the offset of the byte at fault. */
    hr_status (*next)(void *reader, hr_block *out, hr_error *err);
    void (*close)(void *reader);

    /* Optional. The nearest type that a file can hold. */
    hr_status (*storable)(hr_type **out, const hr_type *type, hr_error *err);
    /* *writer must be destroyed either way. */
    hr_status (*create)(void **writer, const hr_part *part, hr_error *err);
    hr_status (*write)(void *writer, const hr_batch *batch, hr_error *err);
    hr_status (*finish)(void *writer, hr_error *err);
    void (*destroy)(void *writer);
};

extern const hr_format_ops hr_json_format, hr_parquet_format;

/* These three give NULL for none. */
const hr_format_ops *hr_format_named(const char *name);
const hr_format_ops *hr_format_of(const char *path);
const char *hr_compression_of(const char *path);
/* ".gz" for "gzip"; "" for NULL. */
const char *hr_compression_suffix(const char *compression);

#endif
