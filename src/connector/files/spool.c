#include "connector/files/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

static hr_status drain(int from, int to, hr_context *context, hr_error *err)
{
    uint8_t bytes[64 * HR_KIB];
    for (;;) {
        HR_TRY(hr_check_cancel(context, err));
        if (poll(&(struct pollfd){.fd = from, .events = POLLIN}, 1, HR_POLL_MS) <= 0)
            continue;
        ssize_t size = read(from, bytes, sizeof bytes);
        if (size == 0)
            return HR_OK;
        if (size > 0)
            HR_TRY(hr_write_all(to, (hr_bytes){bytes, (size_t)size}, context->spill_dir, err));
        else if (errno != EINTR && errno != EAGAIN)
            return hr_fail_errno(err, "cannot read it");
    }
}

hr_status hr_spool(int *out, const char *path, hr_context *context, hr_error *err)
{
    int copy;
    HR_TRY(hr_temporary_file(&copy, context->spill_dir, err));
    /* Opening a pipe that has no writer yet would block, deaf to a cancellation. */
    int from = path ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : STDIN_FILENO;
    hr_status rc =
        from < 0 ? hr_fail_errno(err, "cannot open it") : drain(from, copy, context, err);
    if (path && from >= 0)
        close(from);
    if (rc == HR_OK)
        *out = copy;
    else
        close(copy);
    return rc;
}
