/* What the parts of fdedup share. */
#ifndef HR_FUZZY_H
#define HR_FUZZY_H

#include "transform/dedup/minhash.h"
#include "transform/dedup/sketch.h"

/* A sketch's record. A row has one for each band, whose hash is the key. */
typedef struct hr_candidate {
    int64_t length, id, place; /* the longest stays, then the lowest id, then the first */
    uint64_t signature[];
} hr_candidate;

typedef enum hr_fuzzy_mode { HR_DROP_DUPLICATES, HR_KEEP_DUPLICATES, HR_ANNOTATE } hr_fuzzy_mode;

typedef struct hr_fuzzy {
    const char *columns[3]; /* the text's and the id's */
    hr_fuzzy_mode mode;
    size_t shingle_size;
    bool of_characters;
    uint64_t seed;
    size_t bands, band_size;
    size_t groups, record_size; /* of a signature, and of a candidate */
    double least;               /* the estimate of similarity that makes a duplicate */
    size_t n_multipliers;       /* in whole blocks */
    uint32_t multipliers[];
} hr_fuzzy;

extern const hr_transform_ops hr_fuzzy_sketch, hr_fuzzy_judge;

#endif
