/* Rows to standard output, as they come, in a format that is a plain stream of bytes. */
#ifndef HR_PRINT_H
#define HR_PRINT_H

#include "connector/files/target.h"

/* Start from {0}. */
typedef struct hr_printer {
    void *file;
    bool pipe_closed;
} hr_printer;

/* A batch with no rows stands for a result with none, and prints only the format's header. */
hr_status hr_print(hr_printer *printer, const hr_target *target, const hr_batch *batch,
                   hr_error *err);
void hr_printer_clear(hr_printer *printer, const hr_target *target);

#endif
