/* In a mirrored job, the one state of a sequential step goes from task to task, in their order.
 * All else that those tasks do runs side by side. */
#ifndef HR_RELAY_H
#define HR_RELAY_H

#include "engine/run.h"

struct hr_relay {
    const hr_transform_ops *ops;
    void *state;
    bool opened;
    const json_t *saved; /* what the state is to start from, or NULL */

    pthread_mutex_t lock;
    pthread_cond_t moved;
    bool *passed; /* by each task */
    size_t turn, n_tasks;
};

/* Gives each sequential step a new state, for a round of this many tasks. */
hr_status hr_relays_start(hr_run *run, size_t n_tasks, hr_error *err);
/* Lets the tasks after this one have their turns, if it has not yet done so. */
void hr_relays_pass(hr_run *run, size_t task);
void hr_relays_end(hr_run *run);

/* Waits until every earlier task has passed. relay->state is then this task's until it passes. */
hr_status hr_relay_take(hr_run *run, size_t index, hr_step *step, size_t task, hr_error *err);
void hr_relay_pass(hr_relay *relay, size_t task);

#endif
