#include "transform/group_numbers.h"

#include <math.h>

#include "column/lane.h"

#define CACHED_KEYS 4096

typedef struct hr_key_numbers {
    hr_ordinals values;
    uint32_t null_number; /* the ordinal of null + 1, or 0 */
    hr_ordinals pairs;    /* of the number for the columns before, and this one's */
} key_numbers;

static uint32_t number_of_null(key_numbers *key)
{
    if (!key->null_number)
        key->null_number = ++key->values.count;
    return key->null_number - 1;
}

/* `view` is a copy of the table, which the compiler can keep in registers. */
HR_INLINE uint32_t number_of_word(hr_ordinals *table, const hr_ordinals *view, uint64_t word)
{
    hr_ordinal_slot *slot = hr_ordinal_of_word(view, word, sizeof word);
    if (HR_UNLIKELY(!slot->number))
        hr_ordinal_add(table, slot, word, (hr_bytes){.size = sizeof word});
    return slot->number - 1;
}

static void prefetch_words(const hr_ordinals *table, const hr_lane *lane)
{
    for (size_t i = 0; table->count > CACHED_KEYS && i < lane->count; i++)
        __builtin_prefetch(&table->slots[hr_ordinal_home(table, (uint64_t)lane->integers[i])]);
}

static void number_pairs(hr_ordinals *pairs, const uint32_t *next, size_t rows, uint32_t *out)
{
    const hr_ordinals view = *pairs;
    hr_lane lane;
    for (size_t first = 0; first < rows; first += HR_LANE_ROWS) {
        lane.count = HR_MIN(rows - first, HR_LANE_ROWS);
        for (size_t i = 0; i < lane.count; i++)
            lane.integers[i] = (int64_t)((uint64_t)out[first + i] << 32 | next[first + i]);
        prefetch_words(pairs, &lane);
        for (size_t i = 0; i < lane.count; i++)
            out[first + i] = number_of_word(pairs, &view, (uint64_t)lane.integers[i]);
    }
}

HR_INLINE uint32_t number_of_bytes(hr_ordinals *table, hr_bytes key, const uint8_t *end)
{
    uint64_t word;
    hr_ordinal_slot *slot = hr_ordinal_of_bytes(table, key, end, &word);
    if (HR_UNLIKELY(!slot->number))
        hr_ordinal_add(table, slot, word, key);
    return slot->number - 1;
}

static void number_lanes(key_numbers *key, const hr_type *type, const struct ArrowArray *array,
                         int64_t rows, uint32_t *restrict out)
{
    const hr_ordinals view = key->values;
    hr_lane lane;
    for (int64_t first = 0; first < rows; first += HR_LANE_ROWS) {
        hr_lane_load(&lane, type, array, first, rows);
        for (size_t i = 0; lane.real && i < lane.count; i++) /* one NaN, and one zero */
            lane.reals[i] = isnan(lane.reals[i]) ? (double)NAN : lane.reals[i] + 0.0;
        prefetch_words(&key->values, &lane);
        for (size_t i = 0, count = lane.count; i < count; i++)
            *out++ = lane.valid[i] ? number_of_word(&key->values, &view, (uint64_t)lane.integers[i])
                                   : number_of_null(key);
    }
}

HR_INLINE void number_strings(key_numbers *key, const struct ArrowArray *array, int width,
                              int64_t rows, uint32_t *restrict out)
{
    const void *valid = array->null_count ? array->buffers[0] : NULL, *offsets = array->buffers[1];
    const uint8_t *bytes = array->buffers[2] ? array->buffers[2] : "";
    int64_t last = array->offset + rows;
    const uint8_t *end = bytes + hr_load_int(offsets, width, last);
    for (int64_t slot = array->offset; slot < last; slot++) {
        int64_t start = hr_load_int(offsets, width, slot);
        hr_bytes text = {bytes + start, (size_t)(hr_load_int(offsets, width, slot + 1) - start)};
        *out++ = !valid || hr_bit(valid, slot) ? number_of_bytes(&key->values, text, end)
                                               : number_of_null(key);
    }
}

static hr_status number_column(hr_group_numbers *numbers, const hr_batch *rows, size_t column,
                               uint32_t *out, hr_error *err)
{
    key_numbers *key = &numbers->columns[column];
    const hr_type *type = rows->type->children[column];
    const struct ArrowArray *array = rows->array.children[column];
    int64_t count = rows->array.length;
    bool text = type->kind == HR_KIND_STRING && !type->marker;
    if (!hr_ordinals_reserve(&key->values, (size_t)count))
        return hr_no_memory(err);
    if (hr_lane_takes(type)) {
        number_lanes(key, type, array, count, out);
    } else if (text && type->width == 4) {
        number_strings(key, array, 4, count, out);
    } else if (text && type->width == 8) {
        number_strings(key, array, 8, count, out);
    } else {
        HR_TRY(hr_keys_make(&numbers->keys, rows, &(hr_key_column){.name = type->name}, 1, err));
        for (size_t row = 0; row < (size_t)count; row++) {
            hr_bytes bytes = hr_key_at(&numbers->keys, row);
            out[row] = number_of_bytes(&key->values, bytes, bytes.data + bytes.size + 8);
        }
    }
    return hr_buf_status(&key->values.long_keys, err);
}

hr_status hr_number_groups(hr_group_numbers *numbers, const hr_batch *rows, size_t n_keys,
                           uint32_t *out, hr_error *err)
{
    size_t count = (size_t)rows->array.length;
    if (!n_keys) {
        memset(out, 0, count * sizeof *out);
        return HR_OK;
    }
    if (!numbers->columns && !(numbers->columns = calloc(n_keys, sizeof *numbers->columns)))
        return hr_no_memory(err);
    numbers->n_columns = n_keys;
    HR_TRY(number_column(numbers, rows, 0, out, err));
    for (size_t column = 1; column < n_keys; column++) {
        hr_ordinals *pairs = &numbers->columns[column].pairs;
        if (!hr_buf_reserve(&numbers->scratch, count * sizeof *out) ||
            !hr_ordinals_reserve(pairs, count))
            return hr_no_memory(err);
        uint32_t *next = (uint32_t *)numbers->scratch.data;
        HR_TRY(number_column(numbers, rows, column, next, err));
        number_pairs(pairs, next, count, out);
    }
    return HR_OK;
}

size_t hr_group_numbers_bytes(const hr_group_numbers *numbers)
{
    size_t bytes = 0;
    for (size_t i = 0; i < numbers->n_columns; i++)
        bytes += hr_ordinals_bytes(&numbers->columns[i].values) +
                 hr_ordinals_bytes(&numbers->columns[i].pairs);
    return bytes;
}

void hr_group_numbers_clear(hr_group_numbers *numbers)
{
    for (size_t i = 0; i < numbers->n_columns; i++) {
        hr_ordinals_clear(&numbers->columns[i].values);
        hr_ordinals_clear(&numbers->columns[i].pairs);
    }
    free(numbers->columns);
    hr_keys_clear(&numbers->keys);
    hr_buf_free(&numbers->scratch);
    *numbers = (hr_group_numbers){0};
}
