#include "connector/files/format.h"

static hr_status bson_open(void **out, const hr_piece *piece, const hr_scan *scan,
                           hr_buffers *buffers, hr_error *err)
{
    (void)out, (void)piece, (void)scan, (void)buffers;
    return hr_fail(err, HR_USAGE, "bson files cannot be read yet");
}

const hr_format_ops hr_bson_format = {
    .name = "bson",
    .suffixes = (const char *const[]){".bson", NULL},
    .traits = HR_SOURCE_DOCUMENTS,
    .open = bson_open,
};
