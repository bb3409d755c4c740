/* The sketches of fdedup: each row's signature, under the hash of each of its bands. */
#include "transform/dedup/fuzzy.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/unicode.h"
#include "column/value.h"
#include "transform/dedup/shingles.h"

typedef struct sketcher {
    const hr_fuzzy *fuzzy;
    hr_minhash_fn *minhash;
    int64_t next_row; /* of a batch whose sketches take several calls */
    hr_shingler shingler;
    uint32_t scratch[]; /* the minhashes, then the slots of a signature */
} sketcher;

static hr_status open_sketcher(void *options, hr_step *step, void **state, hr_error *err)
{
    (void)step;
    const hr_fuzzy *fuzzy = options;
    size_t scratch = fuzzy->n_multipliers + fuzzy->groups * HR_GROUP_SLOTS;
    sketcher *self = *state = calloc(1, sizeof *self + scratch * sizeof *self->scratch);
    if (!self)
        return hr_no_memory(err);
    self->fuzzy = fuzzy;
    self->minhash = *hr_minhash_kernels();
    self->shingler.size = fuzzy->shingle_size;
    self->shingler.of_characters = fuzzy->of_characters;
    self->shingler.seed = fuzzy->seed;
    return HR_OK;
}

static void close_sketcher(void *state)
{
    hr_shingler_clear(&((sketcher *)state)->shingler);
    free(state);
}

/* A row with no integer for an id comes after all that have one. */
static int64_t id_at(const hr_batch *in, ptrdiff_t column, int64_t row)
{
    hr_value id = {0};
    if (column >= 0)
        hr_value_at(&id, in->type->children[column], in->array.children[column], row);
    return id.kind == HR_VALUE_INT32 || id.kind == HR_VALUE_INT64 ? id.integer : INT64_MAX;
}

static hr_status sketch_text(sketcher *self, hr_bytes text, int64_t id, int64_t place,
                             hr_sketches *sketches, hr_error *err)
{
    const hr_fuzzy *fuzzy = self->fuzzy;
    const uint64_t *shingles;
    size_t count;
    HR_TRY(hr_shingle(&self->shingler, text, &shingles, &count, err));
    for (size_t i = 0; i < fuzzy->n_multipliers; i += HR_MINHASH_BLOCK)
        self->minhash(self->scratch + i, fuzzy->multipliers + i, shingles, count);
    hr_candidate *first = NULL;
    for (size_t band = 0; band < fuzzy->bands; band++) {
        uint64_t key = XXH3_64bits_withSeed(self->scratch + band * fuzzy->band_size,
                                            fuzzy->band_size * sizeof *self->scratch, band);
        hr_candidate *added = hr_sketches_add(sketches, (int64_t)key);
        if (first) {
            memcpy(added, first, fuzzy->record_size);
            continue;
        }
        *(first = added) =
            (hr_candidate){.length = (int64_t)hr_unicode_length(text), .id = id, .place = place};
        hr_sign(first->signature, fuzzy->groups, self->scratch + fuzzy->n_multipliers, shingles,
                count);
    }
    return HR_OK;
}

/* A null is no text, so it has no sketch and is no duplicate. */
static hr_status sketch_rows(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    sketcher *self = state;
    const hr_fuzzy *fuzzy = self->fuzzy;
    hr_text_column texts;
    HR_TRY(hr_text_column_find(&texts, in, fuzzy->columns[0], "contents_column", err));
    ptrdiff_t ids = fuzzy->columns[1] ? hr_type_find(in->type, fuzzy->columns[1], 0) : -1;
    int64_t most = (int64_t)(step->context->block_bytes / fuzzy->bands / fuzzy->record_size) + 1;
    int64_t row = self->next_row, end = HR_MIN(row + most, hr_batch_rows(in));
    hr_sketches sketches;
    HR_TRY(
        hr_sketches_new(&sketches, (end - row) * (int64_t)fuzzy->bands, fuzzy->record_size, err));
    hr_status rc = HR_OK;
    for (hr_bytes text; rc == HR_OK && row < end; row++)
        if (hr_text_column_at(&texts, row, &text))
            rc = sketch_text(self, text, id_at(in, ids, row), hr_step_row(step) + row, &sketches,
                             err);
    self->next_row = end < hr_batch_rows(in) ? end : 0;
    if (self->next_row)
        hr_step_again(step);
    return hr_sketches_emit(&sketches, rc, step, err);
}

const hr_transform_ops hr_fuzzy_sketch = {
    .open = open_sketcher, .apply = sketch_rows, .close = close_sketcher};
