/* The options of text files, as entries of a table. */
#ifndef HR_FILES_TEXT_H
#define HR_FILES_TEXT_H

#include "connector/files/format.h"

#define HR_TEXT_READ_OPTIONS                                                                       \
    {.name = "keep_empty_lines", .help = "text: blank lines are rows too", .kind = HR_OPTION_FLAG}

#endif
