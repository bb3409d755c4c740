#include "connector/files/prune.h"

#include "codec/arrow.h"

static uint8_t negated(uint8_t may)
{
    return (may & HR_MAY_HOLD ? HR_MAY_FAIL : 0) | (may & HR_MAY_FAIL ? HR_MAY_HOLD : 0);
}

static uint8_t joined(hr_filter_op op, uint8_t a, uint8_t b)
{
    uint8_t needs_both = op == HR_FILTER_AND ? HR_MAY_HOLD : HR_MAY_FAIL;
    return (a & b & needs_both) | ((a | b) & ~needs_both);
}

hr_status hr_prune(const hr_filter *filter, size_t n_groups, hr_judge_fn *judge, void *user,
                   uint8_t *out, hr_error *err)
{
    memset(out, HR_MAY_BE_EITHER, n_groups);
    if (filter->op >= HR_FILTER_COMPARE)
        return judge(user, filter, out, err);
    HR_TRY(hr_prune(filter->args[0], n_groups, judge, user, out, err));
    if (filter->op == HR_FILTER_NOT || filter->op == HR_FILTER_IS_NOT_TRUE) {
        for (size_t i = 0; i < n_groups; i++)
            out[i] = negated(out[i]) | (filter->op == HR_FILTER_NOT ? 0 : HR_MAY_HOLD);
        return HR_OK;
    }
    uint8_t *next = malloc(n_groups + 1);
    hr_status rc = next ? HR_OK : hr_no_memory(err);
    for (size_t arg = 1; rc == HR_OK && arg < filter->n_args; arg++) {
        rc = hr_prune(filter->args[arg], n_groups, judge, user, next, err);
        for (size_t i = 0; i < n_groups; i++)
            out[i] = joined(filter->op, out[i], next[i]);
    }
    free(next);
    return rc;
}

const hr_filter *hr_bounded_column(const hr_filter *condition)
{
    const hr_filter *column = condition->args[0];
    bool simple =
        condition->op == HR_FILTER_IS_NULL || condition->op == HR_FILTER_IN ||
        (condition->op == HR_FILTER_COMPARE && condition->args[1]->op == HR_FILTER_LITERAL);
    return simple && column->op == HR_FILTER_COLUMN && column->n_path == 1 ? column : NULL;
}

/* Adds, for each group, the outcomes that its values may have against the literal. An outcome is
 * ruled out only by a comparison that holds, so a bound that is null or NaN rules out none. */
static hr_status add_outcomes(hr_filter *column, hr_filter *literal, const hr_batch *bounds,
                              uint8_t *outcomes, hr_error *err)
{
    static const struct {
        unsigned found, of_lower, of_upper;
    } rules[] = {{HR_LESS, 0, HR_GREATER | HR_EQUAL},
                 {HR_EQUAL, HR_LESS, HR_GREATER},
                 {HR_GREATER, HR_LESS | HR_EQUAL, 0}};
    hr_buf verdicts[HR_COUNT(rules)] = {0};
    hr_filter comparison = {
        .op = HR_FILTER_COMPARE, .args = (hr_filter *[]){column, literal}, .n_args = 2};
    hr_status rc = HR_OK;
    for (size_t r = 0; rc == HR_OK && r < HR_COUNT(rules); r++) {
        comparison.accepts = rules[r].found;
        rc = hr_filter_test(&comparison, bounds, &verdicts[r], err);
    }
    /* Bounds leave NaNs out. */
    unsigned unordered = bounds->type->children[0]->kind == HR_KIND_FLOAT ? 0 : HR_UNORDERED;
    for (int64_t i = 0; rc == HR_OK && i < hr_batch_rows(bounds) / 2; i++) {
        unsigned impossible = 0;
        for (size_t r = 0; r < HR_COUNT(rules); r++) {
            impossible |= verdicts[r].data[2 * i] == HR_TRUE ? rules[r].of_lower | unordered : 0;
            impossible |= verdicts[r].data[2 * i + 1] == HR_TRUE ? rules[r].of_upper : 0;
        }
        outcomes[i] |= HR_ANY_OUTCOME & ~impossible;
    }
    for (size_t r = 0; r < HR_COUNT(rules); r++)
        hr_buf_free(&verdicts[r]);
    return rc;
}

hr_status hr_judge_by_bounds(const hr_filter *condition, hr_bounds bounds, uint8_t *out,
                             hr_error *err)
{
    size_t n_groups = (size_t)hr_batch_rows(bounds.values) / 2;
    uint8_t *outcomes = memset(out, 0, n_groups);
    for (size_t i = 1; i < condition->n_args; i++)
        HR_TRY(add_outcomes(condition->args[0], condition->args[i], bounds.values, outcomes, err));
    for (size_t i = 0; i < n_groups; i++) {
        bool nulls = bounds.holds[i] & HR_HOLDS_NULLS, values = bounds.holds[i] & HR_HOLDS_VALUES;
        unsigned found = values ? outcomes[i] : 0;
        bool holds = condition->op == HR_FILTER_IS_NULL ? nulls
                     : condition->op == HR_FILTER_IN    ? found & HR_EQUAL
                                                        : found & condition->accepts;
        bool fails = condition->op == HR_FILTER_IS_NULL
                         ? values
                         : condition->op == HR_FILTER_IN || found & ~condition->accepts;
        out[i] = (holds ? HR_MAY_HOLD : 0) | (fails ? HR_MAY_FAIL : 0);
    }
    return HR_OK;
}
