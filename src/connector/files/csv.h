/* The options of CSV files, as entries of a table. */
#ifndef HR_FILES_CSV_H
#define HR_FILES_CSV_H

#include "connector/files/format.h"

/* clang-format off */
#define HR_CSV_WRITE_OPTIONS                                                                       \
    {.name = "delimiter", .help = "CSV: the character between cells, or \"tab\""},                 \
    {.name = "header", .kind = HR_OPTION_FLAG,                                                     \
     .help = "CSV: whether a line of column names comes first"}

#define HR_CSV_READ_OPTIONS                                                                        \
    HR_CSV_WRITE_OPTIONS,                                                                          \
    {.name = "quote", .help = "CSV: the character around cells, or \"\" if there is none"},        \
    {.name = "column_names", .kind = HR_OPTION_NAMES,                                              \
     .help = "CSV: the names of the columns, for files with no header"},                           \
    {.name = "skip_rows", .kind = HR_OPTION_INTEGER,                                               \
     .help = "CSV: how many lines are above the header"},                                          \
    {.name = "empty_rows", .choices = "skip|keep",                                                 \
     .help = "CSV: what to do with rows whose cells are all empty"},                               \
    {.name = "decimal", .choices = ".|,", .help = "CSV: the mark before a number's fraction"},     \
    {.name = "date_format", .help = "CSV: how dates are spelled, such as %d/%m/%Y"},               \
    {.name = "null_values", .kind = HR_OPTION_NAMES,                                               \
     .help = "CSV: the cells that are null in any column, besides empty ones"}
/* clang-format on */

#endif
