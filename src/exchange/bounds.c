/* Chooses the keys at which parts end, so that the parts are of about one size. */
#include "exchange/parts.h"

#define PROBES_PER_PART 4
#define ROWS_PER_PROBE 16
/* Longer keys are sampled more thinly, so that the sample stays small. */
#define BYTES_PER_PROBE (4 * HR_KIB)

typedef struct sample {
    hr_keys keys;
    hr_buf rows; /* the number of each, as an int64_t */
    size_t count;
} sample;

static void add_rows(sample *all, const hr_keys *keys, int64_t first, int64_t rows, size_t probes)
{
    size_t most = all->keys.bytes.size + probes * BYTES_PER_PROBE;
    hr_bytes middle = hr_key_at(keys, (size_t)rows / 2);
    int64_t wanted =
        (int64_t)HR_MIN(probes * ROWS_PER_PROBE, probes * BYTES_PER_PROBE / middle.size);
    wanted = HR_MAX(HR_MIN(wanted, rows), 1);
    for (int64_t i = 0; i < wanted && (!i || all->keys.bytes.size < most); i++, all->count++) {
        int64_t row = (2 * i + 1) * rows / (2 * wanted);
        hr_bytes key = hr_key_at(keys, (size_t)row);
        hr_buf_put(&all->keys.bytes, key.data, key.size);
        hr_buf_put(&all->keys.starts, &(uint32_t){(uint32_t)all->keys.bytes.size}, 4);
        hr_buf_put(&all->rows, &(int64_t){first + row}, sizeof row);
    }
}

static hr_status probe(sample *all, const hr_exchange *exchange, size_t parcel, size_t probes,
                       hr_error *err)
{
    hr_hand own;
    hr_status rc = hr_hand_open(&own, parcel, 1, err);
    if (rc == HR_OK)
        rc = hr_hand_load(&own, exchange, 0, err);
    if (rc == HR_OK)
        add_rows(all, own.keys, exchange->rows_before[parcel], exchange->input.parcels[parcel].rows,
                 probes);
    hr_hand_clear(&own);
    return rc;
}

/* The probes lie evenly over the input's bytes. */
static hr_status take_sample(sample *all, const hr_exchange *exchange, hr_error *err)
{
    const hr_pile *input = &exchange->input;
    size_t stride = input->bytes / (exchange->n_parts * PROBES_PER_PART) + 1, bytes = stride / 2;
    hr_buf_put(&all->keys.starts, &(uint32_t){0}, 4);
    for (size_t i = 0; i < input->count; i++) {
        size_t probes = (bytes + input->parcels[i].bytes) / stride - bytes / stride;
        bytes += input->parcels[i].bytes;
        if (probes)
            HR_TRY(probe(all, exchange, i, probes, err));
    }
    hr_buf_put(&all->keys.bytes, &(uint64_t){0}, 8);
    HR_TRY(hr_buf_status(&all->keys.bytes, err));
    HR_TRY(hr_buf_status(&all->keys.starts, err));
    return hr_buf_status(&all->rows, err);
}

static hr_status set_bounds(hr_exchange *exchange, const sample *all, hr_pick *picks, hr_error *err)
{
    for (uint32_t i = 0; i < all->count; i++)
        picks[i] = (hr_pick){.row = i};
    HR_TRY(hr_rank(picks, all->count, &all->keys, err));
    exchange->n_parts = HR_MAX(HR_MIN(exchange->n_parts, all->count), 1);
    if (!(exchange->bounds = calloc(exchange->n_parts, sizeof *exchange->bounds)))
        return hr_no_memory(err);
    for (size_t part = 0; part + 1 < exchange->n_parts; part++) {
        size_t chosen = picks[(part + 1) * all->count / exchange->n_parts - 1].row;
        hr_bytes key = hr_key_at(&all->keys, chosen);
        exchange->bounds[part] = (hr_bound){.word = hr_key_word(key, 0),
                                            .key = key,
                                            .row = exchange->ordering.together
                                                       ? INT64_MAX
                                                       : hr_load_i64(all->rows.data + 8 * chosen)};
    }
    return HR_OK;
}

hr_status hr_choose_bounds(hr_exchange *exchange, hr_error *err)
{
    sample all = {0};
    hr_status rc = take_sample(&all, exchange, err);
    hr_pick *picks = calloc(all.count + 1, sizeof *picks);
    if (rc == HR_OK)
        rc = picks ? set_bounds(exchange, &all, picks, err) : hr_no_memory(err);
    exchange->bound_keys = all.keys.bytes;
    hr_buf_free(&all.keys.starts);
    hr_buf_free(&all.rows);
    free(picks);
    return rc;
}
