#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

double hr_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

void hr_sleep_ms(int ms)
{
    nanosleep(&(struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000L}, NULL);
}

void hr_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_nsec += HR_POLL_MS * 1000000L;
    until.tv_sec += until.tv_nsec / 1000000000L;
    until.tv_nsec %= 1000000000L;
    pthread_cond_timedwait(condition, lock, &until);
}

void hr_nonce(char out[HR_NONCE_SIZE])
{
    uint8_t random[HR_NONCE_SIZE / 2];
    if (getentropy(random, sizeof random) != 0)
        abort(); /* only on kernels older than any that we support */
    hr_hex_encode(out, random, sizeof random);
    out[HR_NONCE_SIZE - 1] = 0;
}

/* The first number in a control group's file divided by the second, if any; 0 for no limit. */
static double cgroup_limit(const char *path)
{
    char line[64] = "";
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *rest = fgets(line, sizeof line, file);
    fclose(file);
    if (!rest)
        return 0;
    double amount = (double)strtoll(line, &rest, 10), period = (double)strtoll(rest, NULL, 10);
    return period > 0 ? amount / period : amount;
}

int hr_cpu_count(void)
{
    cpu_set_t allowed;
    int count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                    ? CPU_COUNT(&allowed)
                    : (int)sysconf(_SC_NPROCESSORS_ONLN);
    double quota = cgroup_limit("/sys/fs/cgroup/cpu.max");
    return HR_MAX(1, quota > 0 && quota < count ? (int)(quota + 0.5) : count);
}

size_t hr_memory_size(void)
{
    size_t physical = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t limit = (size_t)cgroup_limit("/sys/fs/cgroup/memory.max");
    return limit ? HR_MIN(limit, physical) : physical;
}

hr_status hr_temporary_file(int *out, const char *folder, hr_error *err)
{
    char *name = hr_format("%s/headrace-XXXXXX", folder);
    if (!name)
        return hr_no_memory(err);
    hr_status rc = (*out = mkostemp(name, O_CLOEXEC)) < 0
                       ? hr_fail_errno(err, "cannot make a file in the spill folder %s", folder)
                       : HR_OK;
    if (rc == HR_OK)
        unlink(name);
    free(name);
    return rc;
}

hr_status hr_write_all(int fd, hr_bytes bytes, const char *name, hr_error *err)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = write(fd, bytes.data + done, bytes.size - done);
        if (written < 0 && errno != EINTR)
            return hr_fail_errno(err, "%s", name);
        done += (size_t)HR_MAX(written, 0);
    }
    return HR_OK;
}
