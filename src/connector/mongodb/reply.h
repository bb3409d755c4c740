/* A cursor's reply, as a block for the engine. */
#ifndef HR_MONGO_REPLY_H
#define HR_MONGO_REPLY_H

#include "connector/mongodb/document.h"

typedef struct hr_mongo_batch {
    int64_t cursor; /* 0 once it is closed */
    hr_bytes items; /* the elements of the array of documents */
    int64_t rows;
    hr_bytes last;  /* the last document */
    int64_t record; /* the record id of that; 0 if not asked for, or at the collection's end */
} hr_mongo_batch;

/* False if `reply` is not that of a cursor. `out` points into it. */
bool hr_mongo_batch_read(hr_mongo_batch *out, const bson_t *reply);
/* Moves the memory of `reply` into a block, and leaves the reply empty. */
void hr_mongo_batch_hand_over(const hr_mongo_batch *batch, bson_t *reply, hr_block *out);
/* The document that holds byte `offset` of `items`, and how many come before it. */
hr_bytes hr_mongo_item_at(hr_bytes items, size_t offset, int64_t *index);

#endif
