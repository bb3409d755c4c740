/* A short run of a column's values in one plain form, for loops that stay in the cache. */
#ifndef HR_LANE_H
#define HR_LANE_H

#include "column/value.h"

#define HR_LANE_ROWS 512

typedef struct hr_lane {
    size_t count;
    bool real;
    union {
        int64_t integers[HR_LANE_ROWS]; /* a uint64 as its bits, a time as its ticks */
        double reals[HR_LANE_ROWS];
    };
    uint8_t valid[HR_LANE_ROWS]; /* 1 or 0; the value under a 0 is arbitrary */
} hr_lane;

/* Booleans, integers, floats and times. */
static inline bool hr_lane_takes(const hr_type *type)
{
    return type->kind >= HR_KIND_BOOL && type->kind <= HR_KIND_DURATION &&
           type->kind != HR_KIND_DECIMAL;
}

static inline bool hr_is_uint64(const hr_type *type)
{
    return type->kind == HR_KIND_UINT && type->width == 8;
}

/* Loads from `first` up to `end`, or as many rows as a lane holds. */
void hr_lane_load(hr_lane *lane, const hr_type *type, const struct ArrowArray *array, int64_t first,
                  int64_t end);
/* Sets one byte for each row: 1 unless it is null. Not for unions and runs. */
void hr_load_validity(uint8_t *out, const hr_type *type, const struct ArrowArray *array,
                      int64_t first, size_t count);
/* Packs bytes that are 1 or 0 into bits, from a byte's start. */
void hr_pack_bits(uint8_t *out, const uint8_t *bytes, size_t count);

#endif
