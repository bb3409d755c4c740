/* The columns that a file's path gives its rows: its Hive partitions, and the path itself. */
#ifndef HR_LABELS_H
#define HR_LABELS_H

#include "connector/files/find.h"

#define HR_LABEL_OPTIONS                                                                           \
    {.name = "partitioning",                                                                       \
     .help = "whether folders named column=value give columns",                                    \
     .choices = "hive|none",                                                                       \
     .fallback = "hive"},                                                                          \
        {.name = "partition_types",                                                                \
         .help = "the types of partition columns that are not strings, as a schema",               \
         .kind = HR_OPTION_JSON},                                                                  \
        {.name = "path_column", .help = "add a column of this name with each file's path"}

typedef struct hr_labelling {
    bool hive;
    hr_type *types; /* or NULL */
    const char *path_column;
} hr_labelling;

/* out->types must be freed either way. */
hr_status hr_labelling_of(hr_labelling *out, const hr_options *options, hr_error *err);

/* Leaves out the files whose labels fail the filter, but never all: one must give the schema. */
hr_status hr_prune_files(hr_found *found, const hr_labelling *how, const hr_filter *filter,
                         hr_error *err);

/* One row with those of the piece's labels that the scan needs; NULL for none. */
hr_status hr_labels_of(hr_batch **out, const hr_labelling *how, const hr_piece *piece,
                       const hr_scan *scan, hr_error *err);
/* Adds to *batch the labels that it has no column for. *repeated keeps copies of their row from
 * call to call; it starts as NULL, and the caller frees it. */
hr_status hr_label_batch(hr_batch **batch, hr_batch *labels, hr_batch **repeated, hr_error *err);

#endif
