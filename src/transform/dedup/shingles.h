/* A text as the hashes of its shingles: each run of so many words or characters, once case,
 * accents, punctuation and the values of numbers are gone. */
#ifndef HR_SHINGLES_H
#define HR_SHINGLES_H

#include "base/base.h"

/* What a character beyond ASCII becomes. */
typedef struct hr_spelling {
    uint32_t code;
    uint8_t size, bytes[11];
} hr_spelling;

/* Set the first fields and zero the rest. */
typedef struct hr_shingler {
    size_t size;
    bool of_characters;
    uint64_t seed;

    hr_buf plain, decomposed, hashes;
    hr_spelling spellings[4096]; /* of those met lately, as Unicode's tables are slow */
} hr_shingler;

/* Gives one hash or more, lent until the next call. A text too short for a shingle is one. */
hr_status hr_shingle(hr_shingler *self, hr_bytes text, const uint64_t **hashes, size_t *count,
                     hr_error *err);
void hr_shingler_clear(hr_shingler *self);

#endif
