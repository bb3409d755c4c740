#include "plugin/plan.h"

#include "base/json.h"
#include "column/type.h"

hr_status hr_plan_add(hr_plan *plan, hr_bytes split, int64_t bytes, int64_t rows, hr_error *err)
{
    hr_split *added = HR_PUSH(plan->splits, plan->n_splits);
    if (!added)
        return hr_no_memory(err);
    *added = (hr_split){.bytes = bytes, .rows = rows};
    hr_buf_append(&added->data, split.data, split.size);
    return hr_buf_status(&added->data, err);
}

hr_status hr_plan_add_json(hr_plan *plan, json_t *split, int64_t bytes, int64_t rows, hr_error *err)
{
    hr_buf text = {0};
    hr_status rc = hr_json_dump_new(&text, split, err);
    if (rc == HR_OK)
        rc = hr_plan_add(plan, hr_buf_bytes(&text), bytes, rows, err);
    hr_buf_free(&text);
    return rc;
}

int64_t hr_plan_bytes(const hr_plan *plan)
{
    int64_t total = 0;
    for (size_t i = 0; i < plan->n_splits; i++) {
        if (plan->splits[i].bytes < 0)
            return -1;
        total += plan->splits[i].bytes;
    }
    return total;
}

void hr_plan_declare(hr_plan *plan, const hr_type *type)
{
    hr_type_free(plan->declared);
    plan->declared = hr_type_hold(type);
}

hr_status hr_plan_name(hr_plan *plan, const char *name, const char *stamp, int64_t bytes,
                       hr_error *err)
{
    if (!plan->n_splits || plan->splits[plan->n_splits - 1].name)
        return hr_fail(err, HR_USAGE, "a split is named once, after it is added");
    hr_split *split = &plan->splits[plan->n_splits - 1];
    split->name = strdup(name);
    split->stamp = strdup(stamp);
    split->file_bytes = bytes;
    return split->name && split->stamp ? HR_OK : hr_no_memory(err);
}

void hr_split_clear(hr_split *split)
{
    hr_buf_free(&split->data);
    free(split->name);
    free(split->stamp);
}

void hr_plan_clear(hr_plan *plan)
{
    for (size_t i = 0; i < plan->n_splits; i++)
        hr_split_clear(&plan->splits[i]);
    free(plan->splits);
    hr_type_free(plan->declared);
    *plan = (hr_plan){0};
}
