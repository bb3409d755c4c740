/* Which of the files that were found a job takes, and what it calls them. */
#ifndef HR_CHOOSE_H
#define HR_CHOOSE_H

#include "connector/files/find.h"

/* clang-format off */
#define HR_CHOICE_OPTIONS                                                                          \
    {.name = "data_sets", .kind = HR_OPTION_NAMES,                                                 \
     .help = "read only below the inner folders whose paths end in one of these"},                 \
    {.name = "max_files", .kind = HR_OPTION_INTEGER,                                               \
     .help = "read only the first files, not counting those that a checkpoint has"},               \
    {.name = "sample_files", .kind = HR_OPTION_INTEGER,                                            \
     .help = "the same, but chosen at random"}
/* clang-format on */

hr_status hr_check_choice(const hr_options *options, hr_error *err);
/* Leaves the files that the options choose, and sets their `base` to the folder that all share. */
hr_status hr_choose_files(hr_found *found, const hr_options *options, const hr_scan *scan,
                          hr_error *err);

typedef struct hr_stamp {
    char text[48];
} hr_stamp;

/* It changes when the file does. */
hr_stamp hr_stamp_of(const hr_file *file);

/* Whether the file is the metadata.json that a transform job left beside its output. */
bool hr_is_job_report(const hr_store *store, const hr_file *file);
/* Gives the path, in the root's store, of the folder at `location`; empty if it lies elsewhere. */
hr_status hr_locate_target(hr_path *out, const hr_root *root, const char *location, hr_error *err);

#endif
