#include "engine/deal.h"

#include "engine/pool.h"
#include "engine/shuffler.h"

/* Rows are dealt this many at a time, so that their picks stay in the cache. */
#define PICKS_AT_ONCE 2048
/* Sets the parts' random sequences far apart. */
#define PART_STRIDE 0xd1342543de82ef95

typedef struct share {
    hr_shuffler shuffler;
    int64_t skip;
} share;

struct hr_dealer {
    hr_dealing how;
    hr_pull_fn *pull;
    void *input;
    bool ended;

    hr_pool pool;
    hr_batch *incoming; /* waits for the rows before it to leave */
    hr_pick next;       /* the first row of the newest batch that is not dealt yet */
    int64_t undealt;    /* from there on */
    size_t run_rows;

    share *parts;
    int64_t turn, stripe_left;
    hr_buf round; /* for equal parts: picks that wait until there is one for each */
    hr_buf ready; /* picks in their final order */
    size_t taken; /* of those */
};

int64_t hr_range_start(const hr_dealing *how, int64_t part)
{
    return how->total / how->parts * part +
           (how->equal ? 0 : HR_MIN(part, how->total % how->parts));
}

static int64_t stripe_of(const hr_dealing *how, int64_t turn)
{
    if (how->parts == 1 || turn == how->parts)
        return INT64_MAX;
    return how->stripe ? how->stripe : hr_range_start(how, turn + 1) - hr_range_start(how, turn);
}

hr_dealer *hr_dealer_new(const hr_dealing *how, hr_pull_fn *pull, void *input)
{
    hr_dealer *dealer = malloc(sizeof *dealer);
    share *parts = calloc((size_t)how->parts, sizeof *parts);
    if (!dealer || !parts) {
        free(dealer);
        free(parts);
        return NULL;
    }
    for (int64_t i = 0; i < how->parts; i++)
        parts[i] = (share){
            .shuffler = {.window = (size_t)how->shuffle_rows,
                         .random = how->seed + (uint64_t)(how->first_part + i) * PART_STRIDE},
            .skip = how->skip};
    *dealer = (hr_dealer){.how = *how,
                          .pull = pull,
                          .input = input,
                          .parts = parts,
                          .stripe_left = stripe_of(how, 0)};
    return dealer;
}

void hr_dealer_free(hr_dealer *dealer)
{
    if (!dealer)
        return;
    for (int64_t i = 0; i < dealer->how.parts; i++)
        hr_buf_free(&dealer->parts[i].shuffler.picks);
    free(dealer->parts);
    hr_pool_clear(&dealer->pool);
    hr_batch_free(dealer->incoming);
    hr_buf_free(&dealer->round);
    hr_buf_free(&dealer->ready);
    free(dealer);
}

static size_t count_ready(const hr_dealer *dealer)
{
    return dealer->ready.size / sizeof(hr_pick) - dealer->taken;
}

/* Drops what the part must still skip of the picks that it made ready, which start at `from`. */
static void skip(hr_dealer *dealer, share *own, size_t from)
{
    size_t count = (dealer->ready.size - from) / sizeof(hr_pick);
    size_t skipped = HR_MIN(count, (size_t)own->skip);
    if (!skipped)
        return;
    hr_pick *picks = (hr_pick *)(dealer->ready.data + from);
    hr_pool_drop(&dealer->pool, picks, skipped);
    memmove(picks, picks + skipped, (count - skipped) * sizeof *picks);
    dealer->ready.size -= skipped * sizeof *picks;
    own->skip -= (int64_t)skipped;
}

/* `turn` is a part, or `parts` for rows that go to none. */
static void give(hr_dealer *dealer, int64_t turn, const hr_pick *picks, size_t count)
{
    size_t from = dealer->ready.size;
    if (dealer->how.keep != HR_ALL_PARTS && dealer->how.keep != turn) {
        hr_pool_drop(&dealer->pool, picks, count);
    } else if (turn == dealer->how.parts) {
        hr_buf_put(&dealer->ready, picks, count * sizeof *picks);
    } else {
        hr_shuffler_add(&dealer->parts[turn].shuffler, picks, count, &dealer->ready);
        skip(dealer, &dealer->parts[turn], from);
    }
}

static void drain(hr_dealer *dealer, share *own)
{
    size_t from = dealer->ready.size;
    hr_shuffler_drain(&own->shuffler, &dealer->ready);
    skip(dealer, own, from);
}

static void deal_rounds(hr_dealer *dealer, const hr_pick *picks, size_t count)
{
    hr_buf *round = &dealer->round;
    hr_buf_put(round, picks, count * sizeof *picks);
    dealer->ready.failed |= round->failed;
    size_t parts = (size_t)dealer->how.parts, held = round->size / sizeof *picks, at = 0;
    while (held - at >= parts)
        for (int64_t turn = 0; turn < dealer->how.parts; turn++)
            give(dealer, turn, (const hr_pick *)round->data + at++, 1);
    round->size -= at * sizeof *picks;
    if (at)
        memmove(round->data, round->data + at * sizeof *picks, round->size);
}

static void deal_stripes(hr_dealer *dealer, const hr_pick *picks, size_t count)
{
    const hr_dealing *how = &dealer->how;
    while (count) {
        size_t given = HR_MIN(count, (size_t)dealer->stripe_left);
        give(dealer, dealer->turn, picks, given);
        picks += given;
        count -= given;
        if ((dealer->stripe_left -= (int64_t)given))
            continue;
        if (!how->stripe)
            drain(dealer, &dealer->parts[dealer->turn]);
        if (++dealer->turn == how->parts && how->stripe)
            dealer->turn = 0;
        dealer->stripe_left = stripe_of(how, dealer->turn);
    }
}

static void advance(hr_dealer *dealer, int64_t rows)
{
    dealer->next.row += (uint32_t)rows;
    dealer->undealt -= rows;
}

static void deal(hr_dealer *dealer, size_t wanted)
{
    hr_buf *ready = &dealer->ready;
    if (dealer->taken) {
        ready->size -= dealer->taken * sizeof(hr_pick);
        memmove(ready->data, ready->data + dealer->taken * sizeof(hr_pick), ready->size);
        dealer->taken = 0;
    }
    hr_pick picks[PICKS_AT_ONCE];
    size_t count = HR_MIN(HR_MIN(wanted, PICKS_AT_ONCE), (size_t)dealer->undealt);
    for (size_t i = 0; i < count; i++)
        picks[i] = (hr_pick){dealer->next.batch, dealer->next.row + (uint32_t)i};
    advance(dealer, (int64_t)count);
    if (dealer->how.equal && dealer->how.stripe)
        deal_rounds(dealer, picks, count);
    else
        deal_stripes(dealer, picks, count);
}

static void end(hr_dealer *dealer)
{
    dealer->ended = true;
    for (int64_t i = 0; i < dealer->how.parts; i++)
        drain(dealer, &dealer->parts[i]);
    give(dealer, dealer->how.parts, (const hr_pick *)dealer->round.data,
         dealer->round.size / sizeof(hr_pick));
}

static hr_status gather(hr_dealer *dealer, size_t rows, hr_batch **out, hr_error *err)
{
    const hr_pick *picks = (const hr_pick *)dealer->ready.data + dealer->taken;
    dealer->taken += rows;
    return hr_pool_take(&dealer->pool, picks, rows, out, err);
}

/* Takes in the next batch of the input. Gives a short batch if that must come first. */
static hr_status admit(hr_dealer *dealer, hr_batch **out, hr_error *err)
{
    if (!dealer->incoming)
        HR_TRY(dealer->pull(dealer->input, &dealer->incoming, err));
    if (!dealer->incoming) {
        end(dealer);
        return HR_OK;
    }
    bool lossy;
    HR_TRY(hr_pool_widen(&dealer->pool, &dealer->incoming, &lossy, err));
    if (lossy && dealer->how.cuts_short)
        return gather(dealer, count_ready(dealer), out, err);
    if (lossy)
        return hr_fail(err, HR_DATA,
                       "the rows changed to types that cannot share a batch with the earlier "
                       "without loss; give a schema, or make each step give one");
    hr_batch *batch = dealer->incoming;
    int64_t rows = hr_batch_rows(batch);
    if (rows > UINT32_MAX)
        return hr_fail(err, HR_DATA, "a block has %lld rows; give smaller ones", (long long)rows);
    size_t batch_rows = (size_t)dealer->how.batch_rows;
    size_t fitting =
        dealer->how.run_bytes / (hr_batch_bytes(batch) / (size_t)rows + sizeof(hr_pick));
    dealer->run_rows = HR_MAX(fitting / batch_rows, 1) * batch_rows;
    dealer->incoming = NULL;
    dealer->next.row = 0;
    dealer->undealt = rows;
    return hr_pool_add(&dealer->pool, batch, &dealer->next.batch, err);
}

/* For rows that keep their order: only a batch that spans blocks is copied. */
static hr_status cut(hr_dealer *dealer, hr_batch **out, hr_error *err)
{
    int64_t batch_rows = dealer->how.batch_rows, started = (int64_t)count_ready(dealer);
    int64_t *to_skip = &dealer->parts->skip;
    int64_t rows = *to_skip  ? HR_MIN(*to_skip, dealer->undealt)
                   : started ? 0
                             : dealer->undealt / batch_rows * batch_rows;
    if (!rows) {
        deal(dealer, (size_t)(batch_rows - started));
        return HR_OK;
    }
    hr_pick first = dealer->next;
    if (*to_skip)
        *to_skip -= rows;
    else
        HR_TRY(hr_batch_slice(out, dealer->pool.slots[first.batch].batch, first.row, rows, err));
    advance(dealer, rows);
    hr_pool_drop_rows(&dealer->pool, first.batch, rows);
    return HR_OK;
}

hr_status hr_dealer_next(void *input, hr_batch **out, hr_error *err)
{
    hr_dealer *dealer = input;
    const hr_dealing *how = &dealer->how;
    bool slices = how->parts == 1 && !how->shuffle_rows && !how->copy;
    size_t batch_rows = (size_t)how->batch_rows;
    for (*out = NULL; !*out;) {
        HR_TRY(hr_buf_status(&dealer->ready, err));
        size_t ready = count_ready(dealer);
        size_t whole = HR_MIN(ready / batch_rows * batch_rows, dealer->run_rows);
        /* Whole batches never wait for the input, which may be slow. */
        if (whole && (whole == dealer->run_rows || slices || !dealer->undealt))
            return gather(dealer, whole, out, err);
        if (dealer->ended)
            return ready && !how->drop_last ? gather(dealer, ready, out, err) : HR_OK;
        if (!dealer->undealt)
            HR_TRY(admit(dealer, out, err));
        else if (slices)
            HR_TRY(cut(dealer, out, err));
        else
            deal(dealer, PICKS_AT_ONCE);
    }
    return HR_OK;
}
