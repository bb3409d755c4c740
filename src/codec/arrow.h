/* Loads the bridge that matches the Apache Arrow at hand. */
#ifndef HR_ARROW_H
#define HR_ARROW_H

#include "arrow/bridge.h"

/* Loads on first use, and for good. Safe from any thread. */
hr_status hr_arrow_load(const hr_arrow **out, hr_error *err);

#endif
