#include "exchange/parts.h"

#define GOLDEN_GAMMA 0x9E3779B97F4A7C15

hr_status hr_hand_open(hr_hand *hand, size_t first, size_t count, hr_error *err)
{
    *hand = (hr_hand){.first = first,
                      .batches = (hr_batch **)calloc(count + 1, sizeof *hand->batches),
                      .keys = calloc(count + 1, sizeof *hand->keys),
                      .dealt = (uint32_t **)calloc(count + 1, sizeof *hand->dealt)};
    if (!hand->batches || !hand->keys || !hand->dealt)
        return hr_no_memory(err);
    hand->count = count;
    return HR_OK;
}

/* Each row's key follows from its number, and no two are equal. */
static hr_status add_random_keys(hr_batch **batch, uint64_t seed, int64_t first, hr_error *err)
{
    int64_t rows = hr_batch_rows(*batch);
    struct ArrowArray column;
    uint64_t *keys = hr_array_of_values(&column, rows, sizeof *keys);
    uint64_t state = hr_mix(seed) + (uint64_t)first * GOLDEN_GAMMA;
    for (int64_t i = 0; keys && i < rows; i++)
        keys[i] = hr_mix(state += GOLDEN_GAMMA);
    return hr_batch_append(batch, hr_type_new("", "l"), &column, err);
}

hr_status hr_hand_load(hr_hand *hand, const hr_exchange *exchange, size_t batch, hr_error *err)
{
    const hr_ordering *ordering = &exchange->ordering;
    size_t parcel = hand->first + batch;
    hr_batch **rows = &hand->batches[batch];
    HR_TRY(hr_check_cancel(exchange->context, err));
    HR_TRY(hr_pile_load(rows, &exchange->input, parcel, exchange->nested ? NULL : exchange->type,
                        err));
    if (!ordering->shuffles)
        return hr_keys_make(&hand->keys[batch], *rows, ordering->columns, ordering->n_columns, err);
    if (!exchange->nested)
        HR_TRY(add_random_keys(rows, ordering->seed, exchange->rows_before[parcel], err));
    /* The numbers themselves are keys of eight bytes. */
    const struct ArrowArray *column = (*rows)->array.children[(*rows)->array.n_children - 1];
    hr_keys *keys = &hand->keys[batch];
    keys->width = sizeof(uint64_t);
    hr_buf_put(&keys->bytes, (const uint64_t *)column->buffers[1] + column->offset,
               (size_t)column->length * keys->width);
    return hr_buf_status(&keys->bytes, err);
}

HR_INLINE bool is_past(const hr_bound *bound, uint64_t word, hr_bytes key, int64_t row)
{
    if (HR_LIKELY(word != bound->word))
        return word > bound->word;
    int order = hr_key_compare(key, bound->key);
    return order ? order > 0 : row > bound->row;
}

HR_INLINE size_t part_of(const hr_exchange *exchange, hr_bytes key, int64_t row)
{
    uint64_t word = hr_key_word(key, 0);
    size_t part = 0;
    for (size_t left = exchange->n_parts; left > 1; left -= left / 2)
        part += is_past(&exchange->bounds[part + left / 2 - 1], word, key, row) ? left / 2 : 0;
    return part;
}

hr_status hr_hand_deal(hr_hand *hand, const hr_exchange *exchange, size_t batch, hr_error *err)
{
    size_t rows = (size_t)hr_batch_rows(hand->batches[batch]);
    uint32_t *ends = hand->dealt[batch] = calloc(exchange->n_parts + rows, sizeof *ends);
    uint8_t *parts = malloc(rows);
    if (!ends || !parts) {
        free(parts);
        return hr_no_memory(err);
    }
    int64_t first = exchange->rows_before[hand->first + batch];
    for (size_t row = 0; row < rows; row++) {
        parts[row] =
            (uint8_t)part_of(exchange, hr_key_at(&hand->keys[batch], row), first + (int64_t)row);
        ends[parts[row]]++;
    }
    for (uint32_t part = 0, start = 0; part < exchange->n_parts; part++) {
        uint32_t size = ends[part];
        ends[part] = start;
        start += size;
    }
    for (uint32_t row = 0; row < rows; row++)
        ends[exchange->n_parts + ends[parts[row]]++] = row;
    free(parts);
    return HR_OK;
}

void hr_hand_pick(const hr_hand *hand, const hr_exchange *exchange, size_t part, hr_buf *picks)
{
    picks->size = 0;
    for (uint32_t batch = 0; batch < hand->count; batch++) {
        const uint32_t *ends = hand->dealt[batch], *rows = ends + exchange->n_parts;
        for (uint32_t i = part ? ends[part - 1] : 0; i < ends[part]; i++)
            hr_buf_put(picks, &(hr_pick){batch, rows[i]}, sizeof(hr_pick));
    }
}

void hr_hand_clear(hr_hand *hand)
{
    for (size_t i = 0; i < hand->count; i++) {
        hr_batch_free(hand->batches[i]);
        hr_keys_clear(&hand->keys[i]);
        free(hand->dealt[i]);
    }
    free((void *)hand->batches);
    free(hand->keys);
    free((void *)hand->dealt);
    *hand = (hr_hand){0};
}
