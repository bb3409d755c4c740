/* A filter after other steps. The scan does leading ones itself. */
#include "transform/transform.h"

#include "plugin/filter.h"
#include "plugin/options.h"

static hr_status create_filter(void **self, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)context, (void)user;
    hr_filter *filter;
    HR_TRY(hr_filter_new(&filter, hr_option_json(options, "where"), err));
    *self = filter;
    return HR_OK;
}

/* The scan tests each document as it was written. Here a lone value may have become a list. */
static hr_status check_lone_items(const hr_filter *filter, const hr_type *type, hr_error *err)
{
    for (size_t i = 0; i < filter->n_args; i++)
        HR_TRY(check_lone_items(filter->args[i], type, err));
    for (size_t i = 0; i < filter->n_path; i++) {
        ptrdiff_t child = hr_type_find(type, filter->path[i], 0);
        if (child < 0)
            break;
        type = type->children[child];
        if (type->kind == HR_KIND_LIST && type->facts & HR_FACT_LONE)
            return hr_fail(err, HR_USAGE,
                           "the field \"%s\" is a list in some documents, and by now in all; put "
                           "the filter before the other steps",
                           type->name);
    }
    return HR_OK;
}

static hr_status apply_filter(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    /* With no columns there were no documents, and other documents might have had any field. */
    if (in->type->n_children && !(in->type->facts & HR_FACT_DOCUMENTS))
        HR_TRY(hr_filter_check(state, in->type, err));
    HR_TRY(check_lone_items(state, in->type, err));
    hr_buf verdicts = {0};
    hr_batch *kept = NULL;
    hr_status rc = hr_filter_test(state, in, &verdicts, err);
    if (rc == HR_OK)
        rc = hr_batch_keep(&kept, in, verdicts.data, err);
    hr_buf_free(&verdicts);
    return rc == HR_OK ? hr_step_emit(step, kept, err) : rc;
}

static void destroy_filter(void *self)
{
    hr_filter_free(self);
}

const hr_transform_ops hr_filter_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "filter",
    .options = (const hr_option[]){{.name = "where",
                                    .kind = HR_OPTION_JSON,
                                    .required = true,
                                    .help = "the condition, as SQL text or a tree"},
                                   {0}},
    .create = create_filter,
    .destroy = destroy_filter,
    .apply = apply_filter,
};
