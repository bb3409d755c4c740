/* The names of a mirrored folder's files. No two inputs are ever given the same. */
#ifndef HR_NAMES_H
#define HR_NAMES_H

#include <pthread.h>

#include "base/json.h"
#include "plugin/store.h"

/* Start from {.lock = PTHREAD_MUTEX_INITIALIZER, .suffix = ...}. Safe from any thread. */
typedef struct hr_namer {
    pthread_mutex_t lock;
    char suffix[32];
    json_t *heirs;  /* for each input's name without its suffix, the input that may use it */
    json_t *owners; /* for each output that this run has written or kept, its input */
} hr_namer;

/* Chooses and claims the name of an output of `origin`. `number` is -1 for none, and `suffix` NULL
 * for the usual one. `renamed` says that the usual name is another input's. */
hr_status hr_namer_choose(hr_namer *namer, const hr_origin *origin, int64_t number,
                          const char *suffix, hr_path *out, bool *renamed, hr_error *err);
/* Claims an output of an earlier run; false if another input has it. */
bool hr_namer_keep(hr_namer *namer, const char *output, const char *input);
/* For an output of an earlier run of `input`: removes it unless another input has taken its name.
 */
hr_status hr_namer_retire(hr_namer *namer, const hr_store *store, const char *folder,
                          const char *output, const char *input, hr_error *err);
void hr_namer_clear(hr_namer *namer);

#endif
