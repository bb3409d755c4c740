/* A file format is a const table. Its messages give only the cause. */
#ifndef HR_FORMAT_H
#define HR_FORMAT_H

#include "column/batch.h"
#include "plugin/context.h"
#include "plugin/store.h"

#define HR_WRITTEN_FORMATS "json|parquet|csv|tfrecord"
#define HR_FORMAT_NAMES HR_WRITTEN_FORMATS "|text|binary|bson"

/* Options that more than one format may list as its own. */
#define HR_ENCODING_OPTION                                                                         \
    {.name = "encoding", .help = "CSV and text: the files' encoding, if it is not UTF-8"}
#define HR_PLAIN_OPTION                                                                            \
    {.name = "plain",                                                                              \
     .help = "JSON: write times, ObjectIds and bytes as strings, not as Extended JSON",            \
     .kind = HR_OPTION_FLAG}

typedef struct hr_format_ops hr_format_ops;
typedef struct hr_planner hr_planner;
typedef struct hr_buffers hr_buffers;

/* A file, or a part of one. */
typedef struct hr_piece {
    const hr_store *store;
    hr_context *context;
    const hr_format_ops *format;
    const hr_options *options; /* the source's; NULL for a staged file */
    const char *name;          /* for messages */
    const char *compression;   /* of the whole file, as its suffix says; or NULL */
    hr_file file;
    int64_t start, end; /* bytes or row groups; `end` is -1 for the end of the file */
    json_t *notes;      /* what `cut` learned of the file, or NULL; only lent */
} hr_piece;

/* A file to write. */
typedef struct hr_part {
    const hr_store *store;
    const char *path;
    const char *compression;
    const hr_type *type;       /* of every batch, if the format has one schema */
    const hr_options *options; /* the sink's */
    hr_context *context;
    size_t memory;
    int threads; /* that have nothing else to do; at least 1 */
} hr_part;

struct hr_format_ops {
    const char *name;
    const char *const *suffixes; /* the first is the one written */
    const char *compressions;    /* as the choices of an option */
    const char *compression;     /* the default */
    /* Its own options, which the source's and the sink's tables also list; NULL for none. They have
     * no fallback, for an option that has a value is refused for any other format. */
    const hr_option *read_options, *write_options;
    unsigned traits;        /* HR_SOURCE_TYPED or HR_SOURCE_DOCUMENTS, where one holds */
    bool one_schema;        /* of a written file; files without may be joined end to end */
    bool compresses_itself; /* other files are compressed whole */
    bool any_suffix;        /* when asked for, it is read from all of a folder's files */
    bool one_row;   /* a file is one batch of one row, with no `release`; small ones are packed */
    bool has_lines; /* a position is that of a byte, and messages name its line */

    /* Optional. Gives a large, uncompressed file to the planner in pieces. */
    hr_status (*cut)(const hr_piece *whole, const hr_scan *scan, hr_planner *planner,
                     hr_error *err);
    /* The arguments outlive the reader, and `buffers` its blocks. *reader must be closed either
     * way. A block's position is that of its first row, or byte, in the file. */
    hr_status (*open)(void **reader, const hr_piece *piece, const hr_scan *scan,
                      hr_buffers *buffers, hr_error *err);
    /* On HR_DATA, a format with lines may set out->position to 1 + the offset of the fault. */
    hr_status (*next)(void *reader, hr_block *out, hr_error *err);
    void (*close)(void *reader);
    /* Optional; as a source's, with the position that `next` gave. The reader may be closed.
     * Leaving `place` empty asks for the line or the row. */
    void (*locate)(const hr_piece *piece, const hr_block *block, size_t offset, char *place,
                   size_t size);

    /* All that follows is NULL for a format that is only read. */
    /* Optional. The nearest type that a file can hold. */
    hr_status (*storable)(hr_type **out, const hr_type *type, hr_error *err);
    /* *writer must be destroyed either way. */
    hr_status (*create)(void **writer, const hr_part *part, hr_error *err);
    hr_status (*write)(void *writer, const hr_batch *batch, hr_error *err);
    /* Optional, with one schema. Writes the rows of a staged file, whose schema is the writer's if
     * `same_type` and narrower if not; its `notes` list its columns. Without it, they are read and
     * written as batches. */
    hr_status (*copy)(void *writer, const hr_piece *staged, bool same_type, hr_error *err);
    /* Optional, with one schema. Makes one file of staged ones of its type, without decoding. */
    hr_status (*join)(const hr_part *part, const hr_file *staged, size_t count, hr_error *err);
    /* About how large the file would be if it ended now. */
    hr_status (*size)(void *writer, int64_t *out, hr_error *err);
    hr_status (*finish)(void *writer, hr_error *err);
    void (*destroy)(void *writer);
};

extern const hr_format_ops hr_json_format, hr_parquet_format, hr_csv_format, hr_tfrecord_format,
    hr_text_format, hr_binary_format, hr_bson_format;

/* Fails if an option that has a value belongs to other formats alone. */
hr_status hr_format_check_options(const hr_format_ops *format, const hr_options *options,
                                  bool writing, hr_error *err);

/* These three give NULL for none. */
const hr_format_ops *hr_format_named(const char *name);
const hr_format_ops *hr_format_of(const char *path);
const char *hr_compression_of(const char *path);
/* ".gz" for "gzip"; "" for NULL. */
const char *hr_compression_suffix(const char *compression);

#endif
