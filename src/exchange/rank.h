/* Sorts rows that are in memory, by their keys. */
#ifndef HR_RANK_H
#define HR_RANK_H

#include "codec/gather.h"
#include "column/key.h"

/* `keys` are those of each batch that the picks name. Picks with equal keys keep their order. */
hr_status hr_rank(hr_pick *picks, size_t count, const hr_keys *keys, hr_error *err);

/* Eight bytes of a key from `depth` on, as a number that compares as they do. */
HR_INLINE uint64_t hr_key_word(hr_bytes key, size_t depth)
{
    if (key.size <= depth)
        return 0;
    uint64_t word = __builtin_bswap64(hr_load_u64(key.data + depth));
    return key.size - depth >= 8 ? word : word & ~(UINT64_MAX >> 8 * (key.size - depth));
}

#endif
