#include "connector/files/tfrecord.h"

static hr_status tfrecord_open(void **out, const hr_piece *piece, const hr_scan *scan,
                               hr_buffers *buffers, hr_error *err)
{
    (void)out, (void)piece, (void)scan, (void)buffers;
    return hr_fail(err, HR_USAGE, "tfrecord files cannot be read yet");
}

static hr_status tfrecord_create(void **out, const hr_part *part, hr_error *err)
{
    (void)out, (void)part;
    return hr_fail(err, HR_USAGE, "tfrecord files cannot be written yet");
}

const hr_format_ops hr_tfrecord_format = {
    .name = "tfrecord",
    .suffixes = (const char *const[]){".tfrecords", ".tfrecord", NULL},
    .read_options = (const hr_option[]){HR_TFRECORD_READ_OPTIONS, {0}},
    .write_options = (const hr_option[]){HR_TFRECORD_WRITE_OPTIONS, {0}},
    .one_schema = true,
    .compressions = "none|gzip|zstd|bz2|zlib",
    .compression = "none",
    .create = tfrecord_create,
    .open = tfrecord_open,
};
