/* The options of csv files, as entries of a table. */
#ifndef HR_FILES_CSV_H
#define HR_FILES_CSV_H

#include "connector/files/format.h"

#define HR_CSV_READ_OPTIONS {.name = "delimiter", .help = "CSV: the character between fields"}
#define HR_CSV_WRITE_OPTIONS {.name = "delimiter", .help = "CSV: the character between fields"}

#endif
