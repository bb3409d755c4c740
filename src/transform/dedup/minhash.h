/* Two summaries of a set of shingles: minhashes, whose bands find the candidates, and a signature,
 * which decides about them. */
#ifndef HR_MINHASH_H
#define HR_MINHASH_H

#include "base/base.h"

/* Permutations are done this many at a time: seven vectors of the widest kind. */
#define HR_MINHASH_BLOCK 112

/* For each of a block of odd multipliers, the least product with a shingle's low half. */
typedef void hr_minhash_fn(uint32_t *least, const uint32_t *multipliers, const uint64_t *shingles,
                           size_t count);

/* Those that this processor has, with the fastest first and the portable one last; then NULL. */
hr_minhash_fn *const *hr_minhash_kernels(void);

/* A signature deals the shingles into slots, and keeps three bits of the least in each. That
 * samples without replacement, which errs less than minhashes do. Each group of 64 slots is
 * three words, one for each bit; an empty slot is 0. */
#define HR_GROUP_SLOTS 64
#define HR_GROUP_WORDS 3

/* `slots` is room for HR_GROUP_SLOTS * groups. */
void hr_sign(uint64_t *signature, size_t groups, uint32_t *slots, const uint64_t *shingles,
             size_t count);
/* Whether the estimate of the two sets' Jaccard similarity is `least` or more. */
bool hr_similar(const uint64_t *a, const uint64_t *b, size_t groups, double least);

#endif
