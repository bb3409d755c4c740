/* A local file of lines, "kind payload", that one run holds locked and appends to. Its name is its
 * target's hash and its run's id. */
#ifndef HR_JOURNAL_H
#define HR_JOURNAL_H

#include "base/base.h"

typedef struct hr_journal hr_journal;

hr_status hr_journal_create(hr_journal **out, const char *folder, const char *target,
                            const char *run, hr_error *err);
/* Opens the target's next journal that no live run holds; NULL after the last. `after` starts
 * empty, and keeps the place. */
hr_status hr_journal_find(hr_journal **out, const char *folder, const char *target, hr_buf *after,
                          hr_error *err);
const char *hr_journal_path(const hr_journal *journal);

/* Gives the records that it had when it was found, in turn; start `at` from 0. */
bool hr_journal_read(const hr_journal *journal, size_t *at, const char *kind, hr_bytes *payload);
/* Where the last such record ends; 0 if there is none. */
size_t hr_journal_last(const hr_journal *journal, const char *kind, hr_bytes *payload);
/* Whether that record is `text`. */
bool hr_journal_says(const hr_journal *journal, const char *kind, const char *text);
/* Safe from any thread. `payload` holds no newline. After a failure, nothing more is written. */
hr_status hr_journal_add(hr_journal *journal, const char *kind, hr_bytes payload, hr_error *err);
void hr_journal_close(hr_journal *journal, bool remove);

#endif
