/* The options of tfrecord files, as entries of a table. */
#ifndef HR_FILES_TFRECORD_H
#define HR_FILES_TFRECORD_H

#include "connector/files/format.h"

#define HR_TFRECORD_READ_OPTIONS                                                                   \
    {.name = "skip_checksums", .help = "TFRecord: do not verify checksums", .kind = HR_OPTION_FLAG}
#define HR_TFRECORD_WRITE_OPTIONS                                                                  \
    {.name = "round_floats",                                                                       \
     .help = "TFRecord: let doubles be rounded to floats",                                         \
     .kind = HR_OPTION_FLAG}

#endif
