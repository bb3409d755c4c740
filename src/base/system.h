/* Clocks, randomness, temporary files and the size of the machine. */
#ifndef HR_SYSTEM_H
#define HR_SYSTEM_H

#include <pthread.h>

#include "base/base.h"

/* The longest that anything waits before it looks for a cancellation. */
#define HR_POLL_MS 50
#define HR_NONCE_SIZE 17

/* Monotonic. */
double hr_seconds(void);
void hr_sleep_ms(int ms);
/* Waits for a signal, but no longer than HR_POLL_MS. */
void hr_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);
/* 16 random hex characters. */
void hr_nonce(char out[HR_NONCE_SIZE]);
/* The processors and the memory that this process may use, container limits included. */
int hr_cpu_count(void);
size_t hr_memory_size(void);

/* A file with no name, which is gone once it is closed. */
hr_status hr_temporary_file(int *out, const char *folder, hr_error *err);
/* Writes all of `bytes`; `name` is for the message. */
hr_status hr_write_all(int fd, hr_bytes bytes, const char *name, hr_error *err);

#endif
