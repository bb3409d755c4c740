/* Batches for training: a reader, a chain of dealers after it, and a thread that runs them ahead.
 *
 *   reader -> what earlier worlds left -> this rank's rows -> shuffle, skip -> this worker's
 * batches
 */
#include "api/job.h"

#include "connector/files/files.h"
#include "engine/identity.h"
#include "engine/prefetch.h"
#include "engine/ranges.h"

#define MOST_PARTS (1 << 20)
#define BLOCKS_AHEAD 2

struct hr_iterator {
    hr_job *job;
    hr_iteration how;
    size_t block_bytes;
    bool repeatable;
    int64_t total; /* the job's rows, if the first world takes ranges of them; else -1 */

    hr_reader *reader;
    int64_t rows_before, rows_left; /* of what it gives: those to leave out, then those to take */
    hr_dealer **dealers;
    size_t n_dealers;
    hr_prefetcher *prefetcher;
    bool ended;

    hr_progress_fn *on_progress; /* the job's own, which only the caller's thread may call */
    void *user;
    pthread_mutex_t lock;
    hr_progress progress;
};

static hr_status check(const hr_iteration *how, hr_error *err)
{
    bool valid = how->batch_rows > 0 && how->shuffle_rows >= 0 && how->prefetch_batches >= 0 &&
                 how->rank >= 0 && how->rank < how->world.size && how->worker >= 0 &&
                 how->worker < how->workers && how->workers <= MOST_PARTS;
    for (size_t i = 0; i <= how->n_earlier; i++) {
        const hr_world *world = i < how->n_earlier ? &how->earlier[i] : &how->world;
        valid &= world->size > 0 && world->size <= MOST_PARTS && world->consumed >= 0;
    }
    if (valid)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "an iterator needs a rank and a worker below their counts, which may be up to "
                   "%d, and no negative number",
                   MOST_PARTS);
}

/* How a world's ranks share the rows: by ranges if those are counted, else a row each in turn. */
static hr_dealing dealing_of(const hr_iterator *iterator, const hr_world *world, bool first)
{
    return (hr_dealing){.parts = world->size,
                        .stripe = first && iterator->total >= 0 ? 0 : 1,
                        .total = iterator->total,
                        .equal = world->equal,
                        .batch_rows = 1};
}

static bool reads_range(const hr_iterator *iterator)
{
    return iterator->total >= 0 && !iterator->how.n_earlier;
}

static void choose_range(hr_iterator *iterator, hr_plan *plan)
{
    hr_iteration *how = &iterator->how;
    hr_dealing ranges = dealing_of(iterator, &how->world, true);
    int64_t first = hr_range_start(&ranges, how->rank),
            end = hr_range_start(&ranges, how->rank + 1);
    if (!how->shuffle_rows) {
        first += HR_MIN(how->world.consumed, end - first);
        how->world.consumed = 0;
    }
    iterator->rows_before = hr_ranges_narrow(plan, first, end);
    iterator->rows_left = end - first;
}

/* Plans again as for a stream, which learns its schema first. */
static hr_status pin_schema(hr_lead *lead, hr_error *err)
{
    lead->phase = HR_PHASE_BEGUN;
    lead->run->goal = HR_GOAL_STREAM;
    hr_status rc = hr_lead_plan(lead, false, err);
    lead->run->goal = HR_GOAL_BATCHES;
    return rc;
}

/* Whether the rows' places matter too much to end a batch early, as a widening can demand. */
static bool needs_one_schema(const hr_iteration *how)
{
    return how->one_schema || how->drop_last || how->shuffle_rows || how->world.size > 1 ||
           how->workers > 1 || how->n_earlier;
}

static hr_status on_planned(void *user, hr_lead *lead, hr_error *err)
{
    hr_iterator *iterator = user;
    const hr_iteration *how = &iterator->how;
    hr_run *run = lead->run;
    iterator->block_bytes = run->context.block_bytes;
    iterator->repeatable = run->source_traits & HR_SOURCE_REPEATABLE;
    /* A user's own source of batches may have no end, and mostly keeps to one type. */
    bool widens = run->source_traits & HR_SOURCE_DOCUMENTS || run->source_ops == &hr_files_source;
    if (!lead->type && (run->source_traits & HR_SOURCE_TYPED || (widens && needs_one_schema(how))))
        HR_TRY(pin_schema(lead, err));
    const hr_world *first = how->n_earlier ? how->earlier : &how->world;
    bool seeks = !how->n_earlier && first->consumed && !how->shuffle_rows;
    if ((first->size > 1 || seeks) && hr_ranges_possible(run))
        HR_TRY(hr_ranges_count(run, &iterator->total, err));
    if (reads_range(iterator))
        choose_range(iterator, &run->plan);
    return HR_OK;
}

static hr_status read_rows(void *input, hr_batch **out, hr_error *err)
{
    hr_iterator *iterator = input;
    for (*out = NULL; !*out && iterator->rows_left;) {
        hr_batch *batch;
        HR_TRY(hr_reader_next(iterator->reader, &batch, err));
        if (!batch)
            break;
        int64_t first = HR_MIN(iterator->rows_before, hr_batch_rows(batch));
        int64_t rows = HR_MIN(hr_batch_rows(batch) - first, iterator->rows_left);
        iterator->rows_before -= first;
        iterator->rows_left -= rows;
        hr_status rc = rows ? hr_batch_slice(out, batch, first, rows, err) : HR_OK;
        hr_batch_free(batch);
        HR_TRY(rc);
    }
    return HR_OK;
}

static hr_status add_dealer(hr_iterator *iterator, hr_dealing dealing, hr_error *err)
{
    hr_dealer *before = iterator->n_dealers ? iterator->dealers[iterator->n_dealers - 1] : NULL;
    hr_dealer **added = HR_PUSH(iterator->dealers, iterator->n_dealers);
    dealing.run_bytes = iterator->block_bytes / 2;
    if (added)
        *added = before ? hr_dealer_new(&dealing, hr_dealer_next, before)
                        : hr_dealer_new(&dealing, read_rows, iterator);
    return added && *added ? HR_OK : hr_no_memory(err);
}

static hr_dealing shuffled(hr_dealing dealing, const hr_iteration *how, const hr_world *world)
{
    dealing.shuffle_rows = how->shuffle_rows ? HR_MAX(how->shuffle_rows, how->batch_rows) : 0;
    dealing.seed = how->seed;
    dealing.skip = world->consumed;
    return dealing;
}

static hr_status add_dealers(hr_iterator *iterator, hr_error *err)
{
    const hr_iteration *how = &iterator->how;
    for (size_t i = 0; i < how->n_earlier; i++) {
        hr_dealing rest = dealing_of(iterator, &how->earlier[i], i == 0);
        rest.keep = HR_ALL_PARTS;
        HR_TRY(add_dealer(iterator, shuffled(rest, how, &how->earlier[i]), err));
    }
    /* Apart from the shuffle, so that its buffer holds no other rank's rows. */
    if (how->world.size > 1 && !reads_range(iterator)) {
        hr_dealing own = dealing_of(iterator, &how->world, false);
        own.keep = how->rank;
        HR_TRY(add_dealer(iterator, own, err));
    }
    hr_dealing last = shuffled((hr_dealing){.parts = 1, .first_part = how->rank, .batch_rows = 1},
                               how, &how->world);
    if (how->workers > 1) {
        HR_TRY(add_dealer(iterator, last, err));
        last = (hr_dealing){.parts = how->workers, .stripe = how->batch_rows, .keep = how->worker};
    }
    last.batch_rows = how->batch_rows;
    last.drop_last = how->drop_last;
    last.copy = how->copy;
    last.cuts_short = !needs_one_schema(how);
    return add_dealer(iterator, last, err);
}

static bool note_progress(void *user, const hr_progress *progress)
{
    hr_iterator *iterator = user;
    pthread_mutex_lock(&iterator->lock);
    iterator->progress = *progress;
    pthread_mutex_unlock(&iterator->lock);
    return true;
}

static hr_status start(hr_iterator *iterator, hr_error *err)
{
    HR_TRY(check(&iterator->how, err));
    HR_TRY(hr_reader_open(&iterator->reader, iterator->job, on_planned, iterator, err));
    return add_dealers(iterator, err);
}

/* Left to the first call for rows, so that the job is quiet when hr_job_iterate returns. */
static hr_status read_ahead(hr_iterator *iterator, hr_error *err)
{
    const hr_iteration *how = &iterator->how;
    hr_job_on_progress(iterator->job, note_progress, iterator);
    int64_t rows;
    if (__builtin_mul_overflow(how->prefetch_batches, how->batch_rows, &rows))
        rows = INT64_MAX;
    return hr_prefetcher_open(&iterator->prefetcher, hr_dealer_next,
                              iterator->dealers[iterator->n_dealers - 1], rows,
                              rows ? BLOCKS_AHEAD * iterator->block_bytes : 0, err);
}

hr_status hr_job_iterate(hr_job *job, const hr_iteration *how, hr_iterator **out, hr_error *err)
{
    hr_iterator *iterator = *out = malloc(sizeof *iterator);
    if (!iterator)
        return hr_no_memory(err);
    *iterator = (hr_iterator){.job = (hr_job *)hr_shared_hold((hr_shared *)job),
                              .how = *how,
                              .total = -1,
                              .rows_left = INT64_MAX,
                              .on_progress = job->control.on_progress,
                              .user = job->control.user,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    iterator->how.batch_rows += !how->batch_rows;
    iterator->how.world.size += !how->world.size;
    iterator->how.workers += !how->workers;
    hr_status rc = start(iterator, err);
    if (rc != HR_OK) {
        hr_iterator_free(iterator);
        *out = NULL;
    }
    return rc;
}

bool hr_iterator_repeatable(const hr_iterator *iterator)
{
    return iterator->repeatable;
}

hr_status hr_iterator_next(hr_iterator *iterator, hr_batch **out, hr_error *err)
{
    *out = NULL;
    if (!iterator->prefetcher)
        HR_TRY(read_ahead(iterator, err));
    while (!hr_prefetcher_poll(iterator->prefetcher, out, err)) {
        pthread_mutex_lock(&iterator->lock);
        hr_progress progress = iterator->progress;
        pthread_mutex_unlock(&iterator->lock);
        if (iterator->on_progress && !iterator->on_progress(iterator->user, &progress))
            hr_job_cancel(iterator->job);
        if (iterator->job->control.cancelled)
            return hr_fail(err, HR_CANCELLED, "the job was cancelled");
    }
    iterator->ended = !*out;
    return err->status;
}

void hr_iterator_free(hr_iterator *iterator)
{
    if (!iterator)
        return;
    if (iterator->prefetcher && !iterator->ended)
        hr_job_cancel(iterator->job);
    hr_prefetcher_close(iterator->prefetcher);
    hr_reader_free(iterator->reader);
    hr_job_on_progress(iterator->job, iterator->on_progress, iterator->user);
    for (size_t i = 0; i < iterator->n_dealers; i++)
        hr_dealer_free(iterator->dealers[i]);
    free((void *)iterator->dealers);
    hr_job_free(iterator->job);
    free(iterator);
}

hr_status hr_job_identify(hr_job *job, hr_buf *definition, hr_buf *input, hr_error *err)
{
    hr_lead lead;
    hr_identity identity;
    char read[HR_HASH_SIZE];
    hr_status rc = hr_job_lead(job, &lead, HR_GOAL_SCHEMA, err);
    if (rc == HR_OK && !lead.run->source_ops)
        rc = hr_fail(err, HR_USAGE, "the job has no source");
    if (rc == HR_OK)
        rc = hr_identify_job(&identity, lead.run, err);
    if (rc == HR_OK)
        rc = hr_identify_input(read, lead.run, err);
    hr_lead_clear(&lead);
    HR_TRY(rc);
    hr_buf_text(definition, identity.job);
    hr_buf_text(input, read);
    return hr_buf_status(definition->failed ? definition : input, err);
}
