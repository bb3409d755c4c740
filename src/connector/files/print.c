#include "connector/files/print.h"

#include <errno.h>
#include <unistd.h>

/* A format writes through a store. This one's only file is standard output, and its file system is
 * the printer. */

static hr_status open_output(hr_output **out, hr_fs *fs, const char *path, const char *compression,
                             hr_error *err)
{
    (void)path, (void)compression, (void)err;
    *out = (hr_output *)fs;
    return HR_OK;
}

/* The command ends with SIGPIPE. A program that ignores it has the rest of the rows dropped. */
static hr_status write_output(hr_output *output, hr_bytes bytes, hr_error *err)
{
    hr_printer *printer = (hr_printer *)output;
    hr_status rc = hr_write_all(STDOUT_FILENO, bytes, "standard output", err);
    printer->pipe_closed = rc != HR_OK && errno == EPIPE;
    return printer->pipe_closed ? HR_OK : rc;
}

static hr_status finish_output(hr_output *output, hr_error *err)
{
    (void)output, (void)err;
    return HR_OK;
}

static void close_output(hr_output *output)
{
    (void)output;
}

static const hr_arrow outputs = {.output_open = open_output,
                                 .output_write = write_output,
                                 .output_finish = finish_output,
                                 .output_close = close_output};

hr_status hr_print(hr_printer *printer, const hr_target *target, const hr_batch *batch,
                   hr_error *err)
{
    if (!printer->file) {
        hr_part part = {.store = &(hr_store){.arrow = &outputs, .fs = (hr_fs *)printer},
                        .type = batch->type,
                        .options = target->options,
                        .context = target->context};
        HR_TRY(target->format->create(&printer->file, &part, err));
    }
    if (!hr_batch_rows(batch))
        return target->format->finish(printer->file, err);
    return printer->pipe_closed ? HR_OK : target->format->write(printer->file, batch, err);
}

void hr_printer_clear(hr_printer *printer, const hr_target *target)
{
    if (printer->file)
        target->format->destroy(printer->file);
}
