/* Passes its rows on as they are. */
#include "transform/transform.h"

#include <math.h>

#include "plugin/context.h"

static hr_status create_noop(void **self, hr_context *context, const hr_options *options,
                             void *user, hr_error *err)
{
    (void)context, (void)user;
    double seconds = hr_option_number(options, "sleep_sec");
    if (!isfinite(seconds) || seconds < 0)
        return hr_fail(err, HR_USAGE, "sleep_sec must be 0 or more");
    *self = (void *)options;
    return HR_OK;
}

/* The pause is once for each file, so files stay whole. */
static unsigned traits_of_noop(const hr_options *options, void *user)
{
    (void)user;
    return HR_TRANSFORM_ANY_TYPES |
           (hr_option_number(options, "sleep_sec") > 0 ? HR_TRANSFORM_BY_FILE : 0);
}

static hr_status apply_noop(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    (void)state;
    return hr_step_emit(step, hr_batch_hold(in), err);
}

static hr_status pause_after_table(void *state, hr_step *step, hr_error *err)
{
    double end = hr_seconds() + hr_option_number(state, "sleep_sec");
    for (double left; (left = end - hr_seconds()) > 0;) {
        HR_TRY(hr_check_cancel(step->context, err));
        hr_sleep_ms((int)ceil(HR_MIN(left * 1000, HR_POLL_MS)));
    }
    return HR_OK;
}

const hr_transform_ops hr_noop_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "noop",
    .help = "copy the rows as they are",
    .options = (const hr_option[]){{.name = "sleep_sec",
                                    .kind = HR_OPTION_NUMBER,
                                    .fallback = "0",
                                    .help = "how many seconds to wait after each file"},
                                   {0}},
    .traits_for = traits_of_noop,
    .create = create_noop,
    .apply = apply_noop,
    .end_table = pause_after_table,
};
