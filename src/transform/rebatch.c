/* Cuts and joins batches to a number of rows. Only a batch that spans several is a copy. */
#include "transform/transform.h"

#include "codec/conform.h"
#include "codec/gather.h"
#include "column/lattice.h"

typedef struct rebatch {
    int64_t rows, growth;
    int64_t passed; /* rows emitted so far */
    hr_batches held;
    int64_t held_rows;
    hr_arena arena;
} rebatch;

static hr_status create_rebatch(void **self, hr_context *context, const hr_options *options,
                                void *user, hr_error *err)
{
    (void)context, (void)user;
    int64_t rows = hr_option_integer(options, "rows");
    if (rows < 1 || rows > INT32_MAX)
        return hr_fail(err, HR_USAGE, "a batch must have from 1 to %d rows", INT32_MAX);
    *self = (void *)options;
    return HR_OK;
}

static hr_status open_rebatch(void *self, hr_step *step, void **state, hr_error *err)
{
    (void)step;
    rebatch *made = *state = malloc(sizeof *made);
    if (!made)
        return hr_no_memory(err);
    *made = (rebatch){.rows = hr_option_integer(self, "rows"),
                      .growth = hr_option_integer(self, "growth")};
    return HR_OK;
}

static hr_status bring_to_one_type(hr_batches *batches, hr_error *err)
{
    hr_type *type = hr_type_hold(batches->items[0]->type);
    for (size_t i = 1; type && i < batches->count; i++) {
        if (hr_type_equal(type, batches->items[i]->type))
            continue;
        hr_type *wider = hr_schema_join(type, batches->items[i]->type);
        hr_type_free(type);
        type = wider;
    }
    hr_status rc = type ? HR_OK : hr_no_memory(err);
    for (size_t i = 0; rc == HR_OK && i < batches->count; i++)
        if (!hr_type_equal(type, batches->items[i]->type))
            rc = hr_conform_in_place(&batches->items[i], type, err);
    hr_type_free(type);
    return rc;
}

static hr_status join_held(rebatch *state, hr_batch **out, hr_error *err)
{
    hr_batches *held = &state->held;
    if (held->count == 1) {
        *out = hr_batch_hold(held->items[0]);
        return HR_OK;
    }
    HR_TRY(bring_to_one_type(held, err));
    hr_pick *picks = calloc((size_t)state->held_rows, sizeof *picks);
    if (!picks)
        return hr_no_memory(err);
    size_t count = 0;
    for (uint32_t batch = 0; batch < held->count; batch++)
        for (uint32_t row = 0; row < held->items[batch]->array.length; row++)
            picks[count++] = (hr_pick){batch, row};
    hr_status rc = hr_gather(out, held->items, held->count, picks, count, &state->arena, err);
    free(picks);
    return rc;
}

static hr_status emit_held(void *self, hr_step *step, hr_error *err)
{
    rebatch *state = self;
    if (!state->held_rows)
        return HR_OK;
    hr_batch *out;
    HR_TRY(join_held(state, &out, err));
    hr_batches_clear(&state->held);
    state->passed += state->held_rows;
    state->held_rows = 0;
    return hr_step_emit(step, out, err);
}

static int64_t rows_wanted(const rebatch *state)
{
    if (state->growth <= 0)
        return state->rows - state->held_rows;
    return HR_MIN(HR_MAX(state->passed / state->growth, 1), state->rows);
}

static hr_status apply_rebatch(void *self, hr_step *step, const hr_batch *in, hr_error *err)
{
    rebatch *state = self;
    int64_t rows = hr_batch_rows(in);
    if (!rows)
        return hr_step_emit(step, hr_batch_hold(in), err);
    for (int64_t first = 0, count; first < rows; first += count) {
        count = HR_MIN(rows_wanted(state), rows - first);
        hr_batch *slice;
        HR_TRY(hr_batch_slice(&slice, in, first, count, err));
        HR_TRY(hr_batches_add(&state->held, slice, err));
        state->held_rows += count;
        if (state->growth > 0 || state->held_rows == state->rows)
            HR_TRY(emit_held(state, step, err));
    }
    return HR_OK;
}

static void close_rebatch(void *self)
{
    rebatch *state = self;
    hr_batches_clear(&state->held);
    hr_arena_free(&state->arena);
    free(state);
}

static const hr_option options[] = {
    {.name = "rows",
     .kind = HR_OPTION_INTEGER,
     .required = true,
     .help = "the rows of each batch but the last of a split"},
    {.name = "growth",
     .kind = HR_OPTION_INTEGER,
     .help = "only cut: to the rows so far divided by this, from one row up to `rows`"},
    {0},
};

const hr_transform_ops hr_rebatch_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "rebatch",
    .options = options,
    .traits = HR_TRANSFORM_ANY_TYPES,
    .create = create_rebatch,
    .open = open_rebatch,
    .apply = apply_rebatch,
    .flush = emit_held,
    .close = close_rebatch,
};
