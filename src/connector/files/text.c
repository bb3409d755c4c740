#include "connector/files/text.h"

static hr_status text_open(void **out, const hr_piece *piece, const hr_scan *scan,
                           hr_buffers *buffers, hr_error *err)
{
    (void)out, (void)piece, (void)scan, (void)buffers;
    return hr_fail(err, HR_USAGE, "text files cannot be read yet");
}

const hr_format_ops hr_text_format = {
    .name = "text",
    .suffixes = (const char *const[]){".txt", NULL},
    .read_options = (const hr_option[]){HR_TEXT_READ_OPTIONS, HR_ENCODING_OPTION, {0}},
    .any_suffix = true,
    .has_lines = true,
    .open = text_open,
};
