#include "connector/files/format.h"

static hr_status binary_open(void **out, const hr_piece *piece, const hr_scan *scan,
                             hr_buffers *buffers, hr_error *err)
{
    (void)out, (void)piece, (void)scan, (void)buffers;
    return hr_fail(err, HR_USAGE, "binary files cannot be read yet");
}

const hr_format_ops hr_binary_format = {
    .name = "binary",
    .suffixes = (const char *const[]){NULL},
    .any_suffix = true,
    .open = binary_open,
};
