/* The built-in transforms. */
#ifndef HR_TRANSFORM_H
#define HR_TRANSFORM_H

#include <headrace.h>

extern const hr_transform_ops hr_select_transform;
extern const hr_transform_ops hr_filter_transform;
extern const hr_transform_ops hr_noop_transform;
extern const hr_transform_ops hr_resize_transform;
extern const hr_transform_ops hr_limit_transform;
extern const hr_transform_ops hr_rebatch_transform;
extern const hr_transform_ops hr_drop_transform;
extern const hr_transform_ops hr_rename_transform;
extern const hr_transform_ops hr_with_columns_transform;
extern const hr_transform_ops hr_group_parts_transform;
extern const hr_transform_ops hr_group_totals_transform;
extern const hr_transform_ops hr_sort_key_transform;
extern const hr_transform_ops hr_doc_quality_transform;
extern const hr_transform_ops hr_repetition_transform;
extern const hr_transform_ops hr_profiler_transform;
extern const hr_transform_ops hr_profiler_totals_transform;
extern const hr_transform_ops hr_doc_id_transform;
extern const hr_transform_ops hr_ededup_transform;
extern const hr_transform_ops hr_fdedup_transform;

#endif
