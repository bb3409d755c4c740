/* The options of TFRecord files, as entries of a table. */
#ifndef HR_FILES_TFRECORD_H
#define HR_FILES_TFRECORD_H

#include "connector/files/format.h"

#define HR_TFRECORD_WRITE_OPTIONS                                                                  \
    {.name = "round_floats",                                                                       \
     .help = "TFRecord: round doubles to the 32-bit floats that a tf.Example holds",               \
     .kind = HR_OPTION_FLAG}

#endif
