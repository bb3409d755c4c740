#include "engine/pool.h"

#include "codec/conform.h"
#include "column/lattice.h"

/* Widens *type by the batch's values, and says whether they can become that type exactly. */
static hr_status join(hr_type **type, const hr_batch *batch, bool *lossy, hr_error *err)
{
    hr_type *own = hr_batch_measure(batch), *wider = own ? hr_schema_join(*type, own) : NULL;
    *lossy |= wider && hr_type_loses(own, wider);
    hr_type_free(own);
    hr_type_free(*type);
    *type = wider;
    return wider ? HR_OK : hr_no_memory(err);
}

static hr_status join_held(const hr_pool *pool, hr_type **type, bool *lossy, hr_error *err)
{
    for (size_t i = 0; i < pool->n_slots; i++)
        if (pool->slots[i].batch)
            HR_TRY(join(type, pool->slots[i].batch, lossy, err));
    return HR_OK;
}

hr_status hr_pool_widen(hr_pool *pool, hr_batch **batch, bool *lossy, hr_error *err)
{
    *lossy = false;
    if (pool->type && hr_type_equal(pool->type, (*batch)->type))
        return HR_OK;
    hr_type *type = NULL;
    /* The first round finds the type, and the second tries every batch against it. */
    hr_status rc = HR_OK;
    for (int round = 0; rc == HR_OK && round < 2; round++)
        if ((rc = join_held(pool, &type, lossy, err)) == HR_OK && type)
            rc = join(&type, *batch, lossy, err);
    if (rc == HR_OK && !*lossy && type)
        rc = hr_conform_in_place(batch, type, err);
    for (size_t i = 0; rc == HR_OK && !*lossy && i < pool->n_slots; i++)
        if (pool->slots[i].batch)
            rc = hr_conform_in_place(&pool->slots[i].batch, type, err);
    hr_type_free(type);
    if (rc == HR_OK && !*lossy) {
        hr_type_free(pool->type);
        pool->type = hr_type_hold((*batch)->type);
    }
    return rc;
}

hr_status hr_pool_add(hr_pool *pool, hr_batch *batch, uint32_t *slot, hr_error *err)
{
    if (pool->free_slots.size) {
        pool->free_slots.size -= sizeof *slot;
        *slot = hr_load_u32(pool->free_slots.data + pool->free_slots.size);
    } else if (HR_PUSH(pool->slots, pool->n_slots)) {
        *slot = (uint32_t)pool->n_slots - 1;
    } else {
        hr_batch_free(batch);
        return hr_no_memory(err);
    }
    pool->slots[*slot] = (struct hr_slot){.batch = batch, .rows = hr_batch_rows(batch)};
    return HR_OK;
}

void hr_pool_drop_rows(hr_pool *pool, uint32_t slot, int64_t rows)
{
    if (HR_LIKELY(pool->slots[slot].rows -= rows))
        return;
    hr_batch_free(pool->slots[slot].batch);
    pool->slots[slot].batch = NULL;
    hr_buf_put(&pool->free_slots, &slot, sizeof slot);
}

void hr_pool_drop(hr_pool *pool, const hr_pick *picks, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hr_pool_drop_rows(pool, picks[i].batch, 1);
}

hr_status hr_pool_take(hr_pool *pool, const hr_pick *picks, size_t count, hr_batch **out,
                       hr_error *err)
{
    hr_batch **batches = (hr_batch **)calloc(pool->n_slots, sizeof *batches);
    if (!batches)
        return hr_no_memory(err);
    hr_batch *stand_in = pool->slots[picks->batch].batch;
    for (size_t i = 0; i < pool->n_slots; i++)
        batches[i] = pool->slots[i].batch ? pool->slots[i].batch : stand_in;
    hr_status rc = hr_gather(out, batches, pool->n_slots, picks, count, NULL, err);
    free((void *)batches);
    hr_pool_drop(pool, picks, count);
    return rc;
}

void hr_pool_clear(hr_pool *pool)
{
    for (size_t i = 0; i < pool->n_slots; i++)
        hr_batch_free(pool->slots[i].batch);
    free(pool->slots);
    hr_buf_free(&pool->free_slots);
    hr_type_free(pool->type);
    *pool = (hr_pool){0};
}
