#include "exchange/parts.h"

/* A part of this size is sorted in a core's cache, or nearly. */
#define PART_BYTES (8 * HR_MIB)

hr_spill *hr_exchange_spill(const hr_context *context)
{
    return hr_spill_new(context, context->memory / 3);
}

/* What one thread may load at once. */
static size_t hand_bytes(const hr_context *context)
{
    return HR_MAX(context->memory / 6 / (size_t)context->threads, context->block_bytes);
}

static hr_status for_each(hr_exchange *exchange, size_t count, hr_item_fn *item, void *user,
                          hr_error *err)
{
    if (!exchange->nested)
        return exchange->context->parallel_for(exchange->context, count, item, user, err);
    for (size_t i = 0; i < count; i++)
        HR_TRY(item(user, i, err));
    return HR_OK;
}

static hr_status load_held(void *user, size_t batch, hr_error *err)
{
    hr_exchange *exchange = user;
    HR_TRY(hr_hand_load(&exchange->held, exchange, batch, err));
    if (!exchange->nested)
        hr_pile_drop(&exchange->input, batch);
    return HR_OK;
}

static hr_status deal_held(void *user, size_t batch, hr_error *err)
{
    hr_exchange *exchange = user;
    hr_hand *held = &exchange->held;
    HR_TRY(hr_hand_deal(held, exchange, batch, err));
    if (!exchange->ordering.shuffles)
        return HR_OK;
    hr_batch *keyed = held->batches[batch];
    hr_status rc = hr_batch_first_columns(&held->batches[batch], keyed, exchange->type, err);
    hr_batch_free(keyed);
    return rc;
}

static hr_status cut_in_memory(hr_exchange *exchange, hr_error *err)
{
    hr_hand *held = &exchange->held;
    HR_TRY(hr_hand_open(held, 0, exchange->input.count, err));
    HR_TRY(for_each(exchange, held->count, load_held, exchange, err));
    HR_TRY(hr_choose_bounds(exchange, err));
    HR_TRY(for_each(exchange, held->count, deal_held, exchange, err));
    for (size_t batch = 0; batch < held->count; batch++)
        for (size_t part = 0; part < exchange->n_parts; part++)
            exchange->starts[part + 1] += held->dealt[batch][part];
    return HR_OK;
}

/* A hand's worth of parcels, and the piles that they are cut into. */
typedef struct dealing_round {
    size_t first, count;
    hr_pile *parts;
} dealing_round;

typedef struct dealing {
    hr_exchange *exchange;
    dealing_round *rounds;
    size_t n_rounds;
} dealing;

static hr_status spill_part(const hr_hand *hand, hr_pile *pile, const hr_buf *picks, hr_error *err)
{
    hr_batch *rows;
    HR_TRY(hr_buf_status(picks, err));
    if (!picks->size)
        return HR_OK;
    HR_TRY(hr_gather(&rows, hand->batches, hand->count, (const hr_pick *)picks->data,
                     picks->size / sizeof(hr_pick), NULL, err));
    hr_status rc = hr_pile_add(pile, rows, err);
    hr_batch_free(rows);
    return rc;
}

static hr_status deal_round(void *user, size_t index, hr_error *err)
{
    hr_exchange *exchange = ((dealing *)user)->exchange;
    dealing_round *own = &((dealing *)user)->rounds[index];
    if (!(own->parts = calloc(exchange->n_parts, sizeof *own->parts)))
        return hr_no_memory(err);
    hr_hand hand;
    hr_buf picks = {0};
    hr_status rc = hr_hand_open(&hand, own->first, own->count, err);
    for (size_t i = 0; rc == HR_OK && i < own->count; i++) {
        if ((rc = hr_hand_load(&hand, exchange, i, err)) == HR_OK)
            rc = hr_hand_deal(&hand, exchange, i, err);
        if (!exchange->nested)
            hr_pile_drop(&exchange->input, own->first + i);
    }
    for (size_t part = 0; rc == HR_OK && part < exchange->n_parts; part++) {
        own->parts[part].spill = exchange->spill;
        hr_hand_pick(&hand, exchange, part, &picks);
        rc = spill_part(&hand, &own->parts[part], &picks, err);
    }
    hr_buf_free(&picks);
    hr_hand_clear(&hand);
    return rc;
}

static hr_status plan_rounds(dealing *all, hr_error *err)
{
    const hr_pile *input = &all->exchange->input;
    size_t most = hand_bytes(all->exchange->context), bytes = 0;
    for (size_t i = 0; i < input->count; i++) {
        if (!i || (bytes += input->parcels[i].bytes) > most) {
            if (!HR_PUSH(all->rounds, all->n_rounds))
                return hr_no_memory(err);
            all->rounds[all->n_rounds - 1].first = i;
            bytes = input->parcels[i].bytes;
        }
        all->rounds[all->n_rounds - 1].count++;
    }
    return HR_OK;
}

static hr_status cut_on_disk(hr_exchange *exchange, hr_error *err)
{
    HR_TRY(hr_choose_bounds(exchange, err));
    exchange->spill = hr_spill_new(exchange->context, 0);
    exchange->parts = calloc(exchange->n_parts, sizeof *exchange->parts);
    if (!exchange->spill || !exchange->parts)
        return hr_no_memory(err);
    dealing all = {.exchange = exchange};
    hr_status rc = plan_rounds(&all, err);
    if (rc == HR_OK)
        rc = for_each(exchange, all.n_rounds, deal_round, &all, err);
    for (size_t part = 0; part < exchange->n_parts; part++) {
        hr_pile *pile = &exchange->parts[part];
        pile->spill = exchange->spill;
        for (size_t i = 0; i < all.n_rounds && rc == HR_OK; i++)
            rc = hr_pile_join(pile, &all.rounds[i].parts[part], err);
        for (size_t i = 0; i < all.n_rounds; i++)
            if (all.rounds[i].parts)
                hr_pile_clear(&all.rounds[i].parts[part]);
        exchange->starts[part + 1] = exchange->starts[part] + pile->rows;
    }
    for (size_t i = 0; i < all.n_rounds; i++)
        free(all.rounds[i].parts);
    free(all.rounds);
    return rc;
}

/* Rows that keep their order are only counted off. */
static void cut_in_place(hr_exchange *exchange)
{
    for (size_t part = 1; part <= exchange->n_parts; part++)
        exchange->starts[part] =
            exchange->rows_before[part * exchange->input.count / exchange->n_parts];
}

static hr_status cut(hr_exchange *exchange, hr_error *err)
{
    const hr_pile *input = &exchange->input;
    size_t most = hand_bytes(exchange->context);
    /* One batch cannot be loaded in pieces, whatever its size. */
    bool fits = exchange->nested ? input->bytes <= most || input->count == 1 : !input->spilled;
    size_t wanted = input->bytes / (fits ? PART_BYTES : most / 3 * 2) + 1;
    exchange->n_parts = HR_MIN(wanted, HR_MOST_PARTS);
    exchange->starts = calloc(exchange->n_parts + 1, sizeof *exchange->starts);
    exchange->rows_before = calloc(input->count + 1, sizeof *exchange->rows_before);
    if (!exchange->starts || !exchange->rows_before)
        return hr_no_memory(err);
    for (size_t i = 0; i < input->count; i++)
        exchange->rows_before[i + 1] = exchange->rows_before[i] + input->parcels[i].rows;
    if (hr_exchange_sorts(exchange))
        return fits ? cut_in_memory(exchange, err) : cut_on_disk(exchange, err);
    cut_in_place(exchange);
    return HR_OK;
}

hr_status hr_exchange_new(hr_exchange **out, hr_context *context, hr_pile *rows,
                          const hr_type *type, const hr_ordering *ordering, hr_error *err)
{
    if (!(*out = malloc(sizeof **out)))
        return hr_no_memory(err);
    **out = (hr_exchange){
        .context = context, .ordering = *ordering, .type = hr_type_hold(type), .input = *rows};
    *rows = (hr_pile){.spill = rows->spill};
    HR_TRY(cut(*out, err));
    if (ordering->together && !ordering->n_columns) {
        (*out)->n_parts = 1;
        (*out)->starts[1] = (*out)->input.rows;
    }
    return HR_OK;
}

hr_status hr_exchange_within(hr_exchange **out, const hr_exchange *outer, size_t part,
                             hr_error *err)
{
    if (!(*out = malloc(sizeof **out)))
        return hr_no_memory(err);
    **out = (hr_exchange){.context = outer->context,
                          .ordering = outer->ordering,
                          .type = hr_type_hold(outer->type),
                          .nested = true,
                          .input = outer->parts[part]};
    /* One cursor reads all of it, and many rows of one key must be cut too. */
    (*out)->ordering.together = false;
    return cut(*out, err);
}

void hr_exchange_free(hr_exchange *exchange)
{
    if (!exchange)
        return;
    if (!exchange->nested)
        hr_pile_clear(&exchange->input);
    hr_hand_clear(&exchange->held);
    for (size_t i = 0; exchange->parts && i < exchange->n_parts; i++)
        hr_pile_clear(&exchange->parts[i]);
    hr_spill_free(exchange->spill);
    hr_type_free(exchange->type);
    hr_buf_free(&exchange->bound_keys);
    free(exchange->parts);
    free(exchange->rows_before);
    free(exchange->starts);
    free(exchange->bounds);
    free(exchange);
}

size_t hr_exchange_parts(const hr_exchange *exchange)
{
    return exchange->n_parts;
}

int64_t hr_exchange_start(const hr_exchange *exchange, size_t part)
{
    return exchange->starts[part];
}

int64_t hr_exchange_spilled(const hr_exchange *exchange)
{
    return hr_spill_size(exchange->input.spill) + hr_spill_size(exchange->spill);
}
