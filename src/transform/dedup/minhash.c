#include "transform/dedup/minhash.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

/* A filled slot has one of this many values. */
#define SLOT_VALUES 7
#define ROUNDS 4
#define EMPTY_BIT 31
#define VECTORS 7

static void minhash_portable(uint32_t *least, const uint32_t *multipliers, const uint64_t *shingles,
                             size_t count)
{
    uint32_t found[HR_MINHASH_BLOCK];
    memset(found, 0xFF, sizeof found);
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < HR_MINHASH_BLOCK; k++)
            found[k] = HR_MIN(found[k], multipliers[k] * (uint32_t)shingles[i]);
    memcpy(least, found, sizeof found);
}

#ifdef __x86_64__

/* In both, the multipliers and the minima stay in registers. */
static __attribute__((target("avx2"))) void
minhash_avx2(uint32_t *least, const uint32_t *multipliers, const uint64_t *shingles, size_t count)
{
    __m256i factors[VECTORS], found[VECTORS];
    for (size_t first = 0; first < HR_MINHASH_BLOCK; first += HR_MINHASH_BLOCK / 2) {
        memcpy(factors, multipliers + first, sizeof factors);
        memset(found, 0xFF, sizeof found);
        for (size_t i = 0; i < count; i++) {
            __m256i shingle = _mm256_set1_epi32((int)shingles[i]);
#pragma GCC unroll 7
            for (size_t k = 0; k < VECTORS; k++)
                found[k] = _mm256_min_epu32(found[k], _mm256_mullo_epi32(factors[k], shingle));
        }
        memcpy(least + first, found, sizeof found);
    }
}

static __attribute__((target("avx512f"))) void
minhash_avx512(uint32_t *least, const uint32_t *multipliers, const uint64_t *shingles, size_t count)
{
    __m512i factors[VECTORS], found[VECTORS];
    memcpy(factors, multipliers, sizeof factors);
    memset(found, 0xFF, sizeof found);
    for (size_t i = 0; i < count; i++) {
        __m512i shingle = _mm512_set1_epi32((int)shingles[i]);
#pragma GCC unroll 7
        for (size_t k = 0; k < VECTORS; k++)
            found[k] = _mm512_min_epu32(found[k], _mm512_mullo_epi32(factors[k], shingle));
    }
    memcpy(least, found, sizeof found);
}

hr_minhash_fn *const *hr_minhash_kernels(void)
{
    static hr_minhash_fn *const kernels[] = {minhash_avx512, minhash_avx2, minhash_portable, NULL};
    return kernels + !__builtin_cpu_supports("avx512f") + !__builtin_cpu_supports("avx2");
}

#else

hr_minhash_fn *const *hr_minhash_kernels(void)
{
    static hr_minhash_fn *const kernels[] = {minhash_portable, NULL};
    return kernels;
}

#endif

/* One bit of each of 64 bytes. */
static uint64_t bit_plane(const uint8_t *values, size_t bit)
{
    uint64_t plane = 0;
#pragma GCC unroll 8
    for (size_t i = 0; i < HR_GROUP_SLOTS; i += 8)
        plane |=
            (hr_load_u64(values + i) >> bit & 0x0101010101010101) * 0x0102040810204080 >> 56 << i;
    return plane;
}

/* Later rounds get only the slots that are still empty. They give each shingle of a very short text
 * several slots, so that one chance match cannot make two such texts alike. */
static void fill_slots(uint32_t *slots, size_t n_slots, const uint64_t *shingles, size_t count)
{
    memset(slots, 0xFF, n_slots * sizeof *slots);
    uint64_t multiplier = 1;
    for (uint32_t round = 0, empty = 1; round < ROUNDS && empty; round++) {
        for (size_t i = 0; i < count; i++) {
            uint64_t hash = shingles[i] * multiplier;
            uint32_t *slot = &slots[(hash >> 32) * n_slots >> 32];
            *slot = HR_MIN(*slot, round << 28 | (uint32_t)hash >> 4);
        }
        multiplier *= 0xD1342543DE82EF95;
        empty = 0;
        for (size_t i = 0; i < n_slots; i++)
            empty |= slots[i] >> EMPTY_BIT;
    }
}

void hr_sign(uint64_t *signature, size_t groups, uint32_t *slots, const uint64_t *shingles,
             size_t count)
{
    fill_slots(slots, groups * HR_GROUP_SLOTS, shingles, count);
    for (; groups--; slots += HR_GROUP_SLOTS) {
        uint8_t values[HR_GROUP_SLOTS];
        for (size_t i = 0; i < HR_GROUP_SLOTS; i++)
            values[i] = (uint8_t)((((slots[i] & 0x3FF) * SLOT_VALUES >> 10) + 1) &
                                  ((slots[i] >> EMPTY_BIT) - 1));
        for (size_t bit = 0; bit < HR_GROUP_WORDS; bit++)
            *signature++ = bit_plane(values, bit);
    }
}

bool hr_similar(const uint64_t *a, const uint64_t *b, size_t groups, double least)
{
    int either = 0, both = 0, same = 0;
    for (; groups--; a += HR_GROUP_WORDS, b += HR_GROUP_WORDS) {
        uint64_t in_a = a[0] | a[1] | a[2], in_b = b[0] | b[1] | b[2];
        uint64_t differ = (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]);
        either += __builtin_popcountll(in_a | in_b);
        both += __builtin_popcountll(in_a & in_b);
        same += __builtin_popcountll(in_a & ~differ);
    }
    /* Of the slots that hold different shingles, one in SLOT_VALUES is the same by chance. */
    return HR_MAX(SLOT_VALUES * same - both, 0) >= least * (SLOT_VALUES - 1) * either;
}
