#include "connector/files/csv.h"

static hr_status csv_open(void **out, const hr_piece *piece, const hr_scan *scan,
                          hr_buffers *buffers, hr_error *err)
{
    (void)out, (void)piece, (void)scan, (void)buffers;
    return hr_fail(err, HR_USAGE, "csv files cannot be read yet");
}

static hr_status csv_create(void **out, const hr_part *part, hr_error *err)
{
    (void)out, (void)part;
    return hr_fail(err, HR_USAGE, "csv files cannot be written yet");
}

const hr_format_ops hr_csv_format = {
    .name = "csv",
    .suffixes = (const char *const[]){".csv", ".tsv", NULL},
    .read_options = (const hr_option[]){HR_CSV_READ_OPTIONS, HR_ENCODING_OPTION, {0}},
    .write_options = (const hr_option[]){HR_CSV_WRITE_OPTIONS, {0}},
    .one_schema = true,
    .has_lines = true,
    .compressions = "none|gzip|zstd|bz2",
    .compression = "none",
    .create = csv_create,
    .open = csv_open,
};
