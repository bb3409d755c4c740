/* A radix sort from the top: eight bytes of each key are cached beside its pick, and the next eight
 * are fetched only for those that tie. */
#include "exchange/rank.h"

#define FEW 24
#define MOST_BITS 11

typedef struct entry {
    uint64_t word;
    hr_pick pick;
} entry;

HR_INLINE hr_bytes key_of(const hr_keys *keys, hr_pick pick)
{
    return hr_key_at(&keys[pick.batch], pick.row);
}

static void load_words(entry *entries, size_t count, const hr_keys *keys, size_t depth)
{
    for (size_t i = 0; i < count; i++)
        entries[i].word = hr_key_word(key_of(keys, entries[i].pick), depth);
}

HR_INLINE bool is_before(const entry *a, const entry *b, const hr_keys *keys)
{
    return a->word != b->word ? a->word < b->word
                              : hr_key_compare(key_of(keys, a->pick), key_of(keys, b->pick)) < 0;
}

static void sort_few(entry *entries, size_t count, const hr_keys *keys)
{
    for (size_t i = 1; i < count; i++) {
        entry moved = entries[i];
        size_t at = i;
        for (; at && is_before(&moved, &entries[at - 1], keys); at--)
            entries[at] = entries[at - 1];
        entries[at] = moved;
    }
}

/* Orders the entries by the highest bits in which they differ. Returns the number of buckets. */
static size_t distribute(entry *entries, entry *spare, size_t count, uint64_t differences,
                         size_t *ends)
{
    int bits = HR_MIN(62 - __builtin_clzll(count), MOST_BITS);
    int shift = HR_MAX(64 - __builtin_clzll(differences) - bits, 0);
    size_t buckets = (size_t)1 << bits;
    memset(ends, 0, buckets * sizeof *ends);
    for (size_t i = 0; i < count; i++)
        ends[entries[i].word >> shift & (buckets - 1)]++;
    for (size_t i = 0, start = 0; i < buckets; i++) {
        size_t size = ends[i];
        ends[i] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        spare[ends[entries[i].word >> shift & (buckets - 1)]++] = entries[i];
    memcpy(entries, spare, count * sizeof *entries);
    return buckets;
}

static void sort(entry *entries, entry *spare, size_t count, const hr_keys *keys, size_t depth)
{
    size_t ends[(size_t)1 << MOST_BITS];
    while (count > FEW) {
        uint64_t differences = 0;
        for (size_t i = 1; i < count; i++)
            differences |= entries[i].word ^ entries[0].word;
        if (!differences) {
            /* No key starts another, so if one ends here, all do. */
            if (key_of(keys, entries[0].pick).size <= (depth += 8))
                return;
            load_words(entries, count, keys, depth);
            continue;
        }
        /* A bucket with most of the entries is done by this loop, which bounds the recursion. */
        size_t buckets = distribute(entries, spare, count, differences, ends);
        entry *most = entries;
        size_t n_most = 0;
        for (size_t i = 0, start = 0; i < buckets; start = ends[i++]) {
            size_t size = ends[i] - start;
            if (size > count / 2) {
                most = entries + start;
                n_most = size;
            } else if (size > FEW) {
                sort(entries + start, spare, size, keys, depth);
            } else {
                sort_few(entries + start, size, keys);
            }
        }
        entries = most;
        count = n_most;
    }
    sort_few(entries, count, keys);
}

hr_status hr_rank(hr_pick *picks, size_t count, const hr_keys *keys, hr_error *err)
{
    entry *entries = calloc(2 * count + 1, sizeof *entries);
    if (!entries)
        return hr_no_memory(err);
    for (size_t i = 0; i < count; i++)
        entries[i].pick = picks[i];
    load_words(entries, count, keys, 0);
    sort(entries, entries + count, count, keys, 0);
    for (size_t i = 0; i < count; i++)
        picks[i] = entries[i].pick;
    free(entries);
    return HR_OK;
}
