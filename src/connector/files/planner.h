/* Packs files, and the pieces of large ones, into splits of about one size. */
#ifndef HR_PLANNER_H
#define HR_PLANNER_H

#include "connector/files/find.h"

/* A split has no more pieces than this. */
#define HR_PIECE_LIMIT ((size_t)1 << 18)

hr_status hr_plan_files(const hr_found *found, const hr_scan *scan, hr_plan *plan, hr_error *err);
/* Reads a piece of a split back; its strings belong to `json`. The caller finds its store from
 * *root, the index of the location that it came from. */
hr_status hr_piece_from_json(hr_piece *out, size_t *root, const json_t *json, hr_error *err);

/* For a format's `cut`: how many more bytes would fill the present split; at least 1. */
int64_t hr_planner_room(const hr_planner *planner);
/* About how many splits this many bytes would fill. */
int64_t hr_planner_splits(const hr_planner *planner, int64_t bytes);
/* How many threads a piece of this size has to itself. */
int64_t hr_planner_threads(const hr_planner *planner, const hr_scan *scan, int64_t bytes);
/* `rows` is -1 when unknown. */
hr_status hr_planner_add(hr_planner *planner, const hr_piece *piece, int64_t bytes, int64_t rows,
                         hr_error *err);
/* Ends the present split, if it has pieces, although it has room left. */
hr_status hr_planner_end_split(hr_planner *planner, hr_error *err);

#endif
