/* Between the passes of a two-pass step: its sketches are sorted by key, and shown to its judge. */
#ifndef HR_JUDGE_H
#define HR_JUDGE_H

#include "engine/task.h"
#include "exchange/pile.h"

/* Adds the sketches with keys from `first` to `last` that the order's step has from earlier jobs.
 */
hr_status hr_recall(hr_run *run, const hr_order *order, int64_t first, int64_t last,
                    hr_pile *sketches, hr_error *err);
/* Takes the sketches, and adds the places of the rows to mark to `marked`. */
hr_status hr_judge(hr_run *run, const hr_order *order, hr_pile *sketches, hr_pile *marked,
                   json_t **counters, hr_error *err);

/* On a cluster, each task leaves its sketches as one parcel for each judge, cut by key. */
hr_status hr_leave_parcels(hr_run *run, const hr_order *order, const hr_pile *sketches,
                           hr_error *err);
/* The task of one such judge. */
hr_status hr_judge_parcels(hr_run *run, const hr_order *order, hr_buf *receipt, hr_pile *marked,
                           hr_error *err);

#endif
