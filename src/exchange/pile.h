/* Batches in their order: in memory while the budget allows, and then in a temporary file. */
#ifndef HR_PILE_H
#define HR_PILE_H

#include "plugin/context.h"

/* The memory and the file that some piles share. Safe from any thread. */
typedef struct hr_spill hr_spill;

/* One batch of a pile. */
typedef struct hr_parcel {
    hr_batch *batch; /* NULL when it is in the file */
    hr_type *type;
    int64_t rows;
    size_t bytes; /* in memory, with what sorting it takes */
    int64_t offset;
    size_t size; /* in the file */
} hr_parcel;

/* Start from {.spill = ...}; with no spill, all stays in memory. */
typedef struct hr_pile {
    hr_spill *spill;
    hr_parcel *parcels;
    size_t count;
    int64_t rows;
    size_t bytes;
    bool spilled;
} hr_pile;

/* `room` is how many bytes its piles may hold in memory. NULL when memory is out. */
hr_spill *hr_spill_new(const hr_context *context, size_t room);
/* After its piles. */
void hr_spill_free(hr_spill *spill);
/* The bytes that have gone to the file. */
int64_t hr_spill_size(const hr_spill *spill);

/* `batch` is only lent. One with no rows is left out. */
hr_status hr_pile_add(hr_pile *pile, const hr_batch *batch, hr_error *err);
/* Moves all of `from`, which has the same spill, to the end of `pile`. */
hr_status hr_pile_join(hr_pile *pile, hr_pile *from, hr_error *err);
/* A parcel's rows as `type`; as they came, if that is NULL. Safe from any thread. */
hr_status hr_pile_load(hr_batch **out, const hr_pile *pile, size_t parcel, const hr_type *type,
                       hr_error *err);
/* Gives back the memory or the disk space of a parcel that will not be loaded again. */
void hr_pile_drop(hr_pile *pile, size_t parcel);
/* Leaves the pile empty, with its spill. */
void hr_pile_clear(hr_pile *pile);

#endif
