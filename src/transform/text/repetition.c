/* Gopher's measures of how much a document repeats itself, as Data Prep Kit defines them. */
#include "transform/transform.h"

#include "base/ordinals.h"
#include "base/unicode.h"
#include "transform/text/annotate.h"
#include "transform/text/tokens.h"

#define FIRST_DUPLICATE_GRAM 5
#define LAST_GRAM 10

enum { LINES, PARAGRAPHS, LINE_CHARACTERS, PARAGRAPH_CHARACTERS, BIGRAMS };
#define N_MEASURES (BIGRAMS + LAST_GRAM - 1)

#define MEASURE(column, what)                                                                      \
    {.name = column "_cname", .fallback = (column), .help = "the column for the share of " what}

/* The measures come first, in their order. */
static const hr_option repetition_options[] = {
    MEASURE("dup_line_frac", "lines that repeat"),
    MEASURE("dup_para_frac", "paragraphs that repeat"),
    MEASURE("dup_line_char_frac", "text in repeated lines"),
    MEASURE("dup_para_char_frac", "text in repeated paragraphs"),
    MEASURE("top_2_grams", "text in the commonest 2-gram"),
    MEASURE("top_3_grams", "text in the commonest 3-gram"),
    MEASURE("top_4_grams", "text in the commonest 4-gram"),
    MEASURE("dup_5_grams", "text in repeated 5-grams"),
    MEASURE("dup_6_grams", "text in repeated 6-grams"),
    MEASURE("dup_7_grams", "text in repeated 7-grams"),
    MEASURE("dup_8_grams", "text in repeated 8-grams"),
    MEASURE("dup_9_grams", "text in repeated 9-grams"),
    MEASURE("dup_10_grams", "text in repeated 10-grams"),
    {.name = "contents_column_name", .fallback = "text", .help = "the column of texts"},
    {0},
};

typedef struct repetition {
    hr_annotator annotator;
    hr_measure measures[N_MEASURES];
} repetition;

typedef struct tally {
    size_t first, count;
} tally;

typedef struct finder {
    const repetition *self;
    hr_ordinals seen;
    hr_tokens tokens;
    hr_buf joined, starts; /* the tokens end to end, and a size_t for each one's place there */
    hr_buf tallies;
    bool failed;
} finder;

/* Empties the table. One that a long text has grown would make this slow for all that follow. */
static bool forget(finder *state, size_t expected)
{
    hr_ordinals *seen = &state->seen;
    state->failed |= seen->long_keys.failed;
    if (seen->mask > 16 * expected + 1024)
        hr_ordinals_clear(seen);
    else if (seen->count)
        memset(seen->slots, 0, (seen->mask + 1) * sizeof *seen->slots);
    seen->count = 0;
    seen->long_keys.size = 0;
    state->failed |= !hr_ordinals_reserve(seen, 2 * expected + 1);
    return !state->failed;
}

/* The key's ordinal + 1 if it was seen before. Else it is added, and the answer is 0. */
HR_INLINE uint32_t recall(hr_ordinals *seen, hr_bytes key)
{
    uint64_t word;
    hr_ordinal_slot *slot = hr_ordinal_of_bytes(seen, key, key.data + key.size, &word);
    uint32_t number = slot->number;
    if (!number)
        hr_ordinal_add(seen, slot, word, key);
    return number;
}

/* Of the pieces between runs of line feeds that start with `separator`. */
static void measure_pieces(finder *state, hr_bytes text, const char *separator, size_t length,
                           double *share, double *character_share)
{
    size_t pieces = 0, repeats = 0, characters = 0;
    if (!forget(state, 0))
        return;
    for (const uint8_t *at = text.data, *end = at + text.size, *cut = at; cut; pieces++) {
        cut = memmem(at, (size_t)(end - at), separator, strlen(separator));
        hr_bytes piece = {at, (size_t)((cut ? cut : end) - at)};
        if ((state->failed = !hr_ordinals_reserve(&state->seen, 1)))
            return;
        if (recall(&state->seen, piece))
            repeats++, characters += hr_unicode_length(piece);
        for (at += piece.size; at < end && *at == '\n';)
            at++;
    }
    *share = hr_ratio(repeats, pieces);
    *character_share = hr_ratio(characters, length);
}

static bool join_tokens(finder *state, bool spaced)
{
    hr_buf *joined = &state->joined;
    joined->size = 0;
    if (!hr_buf_reserve(&state->starts, (state->tokens.count + 1) * sizeof(size_t)))
        return false;
    size_t *starts = (size_t *)state->starts.data;
    for (size_t i = 0; i < state->tokens.count; i++) {
        starts[i] = joined->size;
        hr_buf_put(joined, state->tokens.items[i].data, state->tokens.items[i].size);
        if (spaced)
            hr_buf_byte(joined, ' ');
    }
    starts[state->tokens.count] = joined->size;
    return !joined->failed;
}

HR_INLINE hr_bytes gram_at(const finder *state, size_t first, size_t n)
{
    const size_t *starts = (const size_t *)state->starts.data;
    return (hr_bytes){state->joined.data + starts[first], starts[first + n] - starts[first]};
}

/* The characters in all occurrences of the commonest n-gram; the earliest wins a tie. */
static size_t commonest_characters(finder *state, size_t n)
{
    size_t count = state->tokens.count;
    if (count < n || !forget(state, count))
        return 0;
    tally *tallies = (tally *)state->tallies.data, *best = tallies;
    for (size_t i = 0, distinct = 0; i + n <= count; i++) {
        uint32_t number = recall(&state->seen, gram_at(state, i, n));
        if (!number) {
            tallies[distinct++] = (tally){.first = i, .count = 1};
            continue;
        }
        tally *again = &tallies[number - 1];
        again->count++;
        if (again->count > best->count || (again->count == best->count && again < best))
            best = again;
    }
    return (hr_unicode_length(gram_at(state, best->first, n)) - 1) * best->count;
}

/* The characters in n-grams that were seen before; no two of those overlap. */
static size_t repeated_characters(finder *state, size_t n)
{
    size_t characters = 0;
    if (!forget(state, state->tokens.count))
        return 0;
    for (size_t i = 0; i + n <= state->tokens.count; i++) {
        hr_bytes gram = gram_at(state, i, n);
        if (recall(&state->seen, gram)) {
            characters += hr_unicode_length(gram);
            i += n - 1;
        }
    }
    return characters;
}

static bool measure(void *opened, hr_bytes text, double *values)
{
    finder *state = opened;
    hr_bytes stripped = hr_unicode_strip(text);
    if (!stripped.size) {
        for (size_t i = 0; i < BIGRAMS; i++)
            values[i] = -1;
        return true;
    }
    size_t length = hr_unicode_length(text), n = 2;
    measure_pieces(state, text, "\n", length, &values[LINES], &values[LINE_CHARACTERS]);
    measure_pieces(state, stripped, "\n\n", length, &values[PARAGRAPHS],
                   &values[PARAGRAPH_CHARACTERS]);
    if (!hr_tokens_set(&state->tokens, text) || !join_tokens(state, true) ||
        !hr_buf_reserve(&state->tallies, state->tokens.count * sizeof(tally)))
        return false;
    for (; n < FIRST_DUPLICATE_GRAM; n++)
        values[BIGRAMS + n - 2] = hr_ratio(commonest_characters(state, n), length);
    if (!join_tokens(state, false))
        return false;
    for (; n <= LAST_GRAM; n++)
        values[BIGRAMS + n - 2] = hr_ratio(repeated_characters(state, n), length);
    return !state->failed && !state->seen.long_keys.failed;
}

static hr_status check_names(const hr_options *options, hr_error *err)
{
    for (size_t i = 0; i < N_MEASURES; i++) {
        const char *name = hr_option_text(options, repetition_options[i].name);
        for (size_t k = 0; k < i; k++)
            if (strcmp(name, hr_option_text(options, repetition_options[k].name)) == 0)
                return hr_fail(err, HR_USAGE,
                               "%s and %s are both \"%.200s\"; give each its own name",
                               repetition_options[k].name, repetition_options[i].name, name);
    }
    return HR_OK;
}

static hr_status create_repetition(void **out, hr_context *context, const hr_options *options,
                                   void *user, hr_error *err)
{
    (void)context, (void)user;
    HR_TRY(check_names(options, err));
    repetition *self = *out = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    self->annotator = (hr_annotator){.column = hr_option_text(options, "contents_column_name"),
                                     .option = "contents_column_name",
                                     .counter = "total_docs",
                                     .measures = self->measures,
                                     .n_measures = N_MEASURES,
                                     .measure = measure};
    for (size_t i = 0; i < N_MEASURES; i++)
        self->measures[i] = (hr_measure){hr_option_text(options, repetition_options[i].name), "g"};
    return HR_OK;
}

static hr_status open_finder(void *self, hr_step *step, void **out, hr_error *err)
{
    (void)step;
    finder *state = *out = malloc(sizeof *state);
    if (!state)
        return hr_no_memory(err);
    *state = (finder){.self = self};
    return HR_OK;
}

static hr_status apply_finder(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    return hr_annotate(&((finder *)state)->self->annotator, state, step, in, err);
}

static void close_finder(void *opened)
{
    finder *state = opened;
    hr_ordinals_clear(&state->seen);
    hr_tokens_clear(&state->tokens);
    hr_buf_free(&state->joined);
    hr_buf_free(&state->starts);
    hr_buf_free(&state->tallies);
    free(state);
}

const hr_transform_ops hr_repetition_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "gopher_repetition_annotator",
    .help = "adds Gopher's measures of repeated lines, paragraphs and n-grams",
    .options = repetition_options,
    .prefix = "gra_",
    .create = create_repetition,
    .destroy = free,
    .open = open_finder,
    .apply = apply_finder,
    .close = close_finder,
};
