/* A running job's figures, served for Prometheus under Data Prep Kit's names. */
#ifndef HR_METRICS_H
#define HR_METRICS_H

#include "engine/lead.h"

/* All of these do nothing for a job with no "metrics_port". */

/* In the process that leads the job, before it is planned. */
hr_status hr_metrics_start(hr_run *run, hr_error *err);
/* On the caller's thread, which alone may look at the run's stages. `busy` is the one at work. */
void hr_metrics_update(hr_run *run, const hr_run *busy);
/* For a task that has ended, on any thread. */
void hr_metrics_accept(const hr_lead *lead, const hr_receipt *receipt);
void hr_metrics_stop(hr_run *run);

#endif
