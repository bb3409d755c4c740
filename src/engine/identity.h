/* Hashes by which a resume knows its job. No secret goes into them. */
#ifndef HR_IDENTITY_H
#define HR_IDENTITY_H

#include "engine/run.h"

#define HR_HASH_SIZE 33

typedef struct hr_identity {
    char target[HR_HASH_SIZE]; /* where the sinks write */
    char sinks[HR_HASH_SIZE];  /* all of their options */
    char job[HR_HASH_SIZE];    /* all that decides the rows, and nothing that only tunes the run */
} hr_identity;

hr_status hr_identify_job(hr_identity *out, const hr_run *run, hr_error *err);
hr_status hr_identify_input(char out[HR_HASH_SIZE], const hr_run *run, hr_error *err);
hr_status hr_digest(char out[HR_HASH_SIZE], const hr_buf *text, hr_error *err);

#endif
