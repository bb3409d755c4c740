/* NLTK rewrites a sentence some twenty times, putting spaces in. Here rounds over its signs alone
 * mark those gaps, since a later rule can depend on an earlier one's, and one pass cuts at them. */
#include "transform/text/tokens.h"

#include "base/unicode.h"
#include "transform/text/sentences.h"

/* What is known of the place before a byte. */
enum {
    GAP = 1,
    OPENING_QUOTE = 2,
    LATE_GAP = 4, /* one that the round which sets it must not see */
};

typedef struct sentence {
    const uint8_t *text;
    size_t size;
    uint8_t *marks;
    const size_t *signs; /* where each code point starts that is neither \w nor a space */
    size_t n_signs;
} sentence;

static uint8_t byte_at(const sentence *s, size_t at)
{
    return at < s->size ? s->text[at] : 0;
}

static uint32_t code_at(const sentence *s, size_t at, size_t *after)
{
    const uint8_t *next = s->text + at;
    uint32_t code = at < s->size ? hr_char_next(&next, s->text + s->size) : 0;
    *after = (size_t)(next - s->text);
    return code;
}

static unsigned class_at(const sentence *s, size_t at)
{
    return hr_char_class(code_at(s, at, &at));
}

static bool word_before(const sentence *s, size_t at)
{
    const uint8_t *place = s->text + at;
    return at && hr_char_class(hr_char_previous(&place, s->text)) & HR_CHAR_WORD;
}

/* Whether the letters of `word`, in any case, stand at `at` and no \w follows. */
static bool word_at(const sentence *s, size_t at, const char *word)
{
    for (; *word; word++, at++)
        if (hr_ascii_lower(byte_at(s, at)) != *word)
            return false;
    return !(class_at(s, at) & HR_CHAR_WORD);
}

static void isolate(sentence *s, size_t from, size_t to, uint8_t gap)
{
    s->marks[from] |= gap;
    s->marks[to] |= gap;
}

/* Whether the byte at `at` comes twice, with no gap between. */
static bool doubled(const sentence *s, size_t at)
{
    return byte_at(s, at + 1) == s->text[at] && !s->marks[at + 1];
}

static bool clitic_at(const sentence *s, size_t at)
{
    static const char *const clitics[] = {"s", "t", "d", "m", "n", "re", "ve", "ll"};
    for (size_t i = 0; i < HR_COUNT(clitics); i++)
        if (word_at(s, at, clitics[i]))
            return true;
    return false;
}

static void mark_opening_quotes(sentence *s)
{
    for (size_t i = 0; i < s->n_signs; i++) {
        size_t at = s->signs[i], after;
        uint32_t code = code_at(s, at, &after);
        bool pair = (code == '`' || code == '\'') && doubled(s, at);
        uint8_t before = at ? s->text[at - 1] : 0;
        bool opens = (s->marks[at] & GAP) || (before && strchr(" ([{<", before));
        if (code == '`' || code == 0xAB || code == 0x2018 || code == 0x201C || code == 0x201E) {
            isolate(s, at, after + pair, GAP);
            i += pair;
        } else if ((code == '"' && (opens || !at)) || (code == '\'' && pair && opens)) {
            isolate(s, at, after + pair, at ? LATE_GAP : GAP);
            s->marks[at] |= OPENING_QUOTE;
            i += pair;
        } else if (code == '\'' && !word_before(s, at) && class_at(s, after) & HR_CHAR_WORD &&
                   !clitic_at(s, after)) {
            s->marks[after] |= GAP;
        }
    }
}

static bool is_closing_quote(uint32_t code)
{
    return code == '"' || code == 0xBB || code == 0x2019 || code == 0x201D;
}

/* Only a sentence's last period leaves its word. */
static void mark_last_period(sentence *s)
{
    for (const uint8_t *at = s->text + s->size; at > s->text;) {
        uint32_t code = hr_char_previous(&at, s->text);
        size_t place = (size_t)(at - s->text);
        if (code == '.' && place && at[-1] != '.') {
            isolate(s, place, place + 1, GAP);
            s->marks[s->size] |= GAP;
        }
        bool closes = is_closing_quote(code) || (code && code < 0x80 && strchr("])}>' ", *at));
        if (!closes || s->marks[place] & OPENING_QUOTE)
            return;
    }
}

static void mark_punctuation(sentence *s)
{
    for (size_t i = 0; i < s->n_signs; i++) {
        size_t at = s->signs[i], after;
        uint32_t code = code_at(s, at, &after);
        if (code == ',' || code == ':') {
            if (class_at(s, after) & HR_CHAR_DECIMAL)
                continue;
            isolate(s, at, after, GAP);
            /* The second of two stays with what follows it. */
            i += byte_at(s, after) == ',' || byte_at(s, after) == ':';
        } else if (code == '.' && byte_at(s, after) == '.') {
            for (; byte_at(s, after) == '.'; after++)
                i++;
            isolate(s, at, after, GAP);
        } else if ((code >= 0x2012 && code <= 0x2015) ||
                   (code && code < 0x80 && strchr(";@#$%&?!", (int)code))) {
            isolate(s, at, after, GAP);
        }
    }
}

static void mark_closing_apostrophes(sentence *s)
{
    for (size_t i = 0; i < s->n_signs; i++) {
        size_t at = s->signs[i];
        if (s->text[at] == '\'' && at && s->text[at - 1] != '\'' &&
            (s->marks[at + 1] || byte_at(s, at + 1) == ' '))
            s->marks[at] |= GAP;
    }
}

static void mark_brackets(sentence *s)
{
    for (size_t i = 0; i < s->n_signs; i++) {
        size_t at = s->signs[i], after;
        uint32_t code = code_at(s, at, &after);
        bool pair = (code == '-' || code == '\'') && doubled(s, at);
        if (pair || is_closing_quote(code) ||
            (code && code < 0x80 && strchr("*()[]{}<>", (int)code)))
            isolate(s, at, after + pair, GAP);
        i += pair;
    }
}

static void put(hr_tokens *tokens, const uint8_t *text, size_t size)
{
    if (size)
        hr_buf_put(&tokens->memory, &(hr_bytes){text, size}, sizeof(hr_bytes));
}

/* The size of the fused pair of words at `at`, or 0; *first is that of its first word. */
static size_t fused_at(const sentence *token, size_t at, size_t *first)
{
    static const struct {
        const char *word;
        size_t first;
    } fused[] = {{"cannot", 3}, {"gimme", 3}, {"gonna", 3}, {"gotta", 3},
                 {"lemme", 3},  {"wanna", 3}, {"d'ye", 1},  {"more'n", 4}};
#pragma GCC unroll 8
    for (size_t i = 0; i < HR_COUNT(fused); i++) {
        size_t size = strlen(fused[i].word);
        if (token->size - at >= size && (token->text[at] | 0x20) == *fused[i].word &&
            word_at(token, at, fused[i].word) && !word_before(token, at) &&
            (*fused[i].word != 'w' || at + size == token->size)) {
            *first = fused[i].first;
            return size;
        }
    }
    return 0;
}

/* `plain` says that it is all \w, so that a fused pair can only be the whole of it. */
static void put_unfused(hr_tokens *tokens, const uint8_t *text, size_t size, bool plain)
{
    const sentence token = {.text = text, .size = size};
    size_t done = 0, places = plain ? size == 5 || size == 6 : size;
    for (size_t at = 0; at < places; at++) {
        size_t first, whole = fused_at(&token, at, &first);
        if (!whole)
            continue;
        put(tokens, text + done, at - done);
        put(tokens, text + at, first);
        put(tokens, text + at + first, whole - first);
        done = at + whole;
        /* Anywhere else, the apostrophe of these two has left already as an opening quote. */
        if (word_at(&token, done, "'tis") || word_at(&token, done, "'twas")) {
            whole = hr_ascii_lower(text[done + 2]) == 'i' ? 4 : 5;
            put(tokens, text + done, 2);
            put(tokens, text + done + 2, whole - 2);
            done += whole;
        }
    }
    put(tokens, text + done, size - done);
}

/* The token's size without whichever of the endings it has. */
static size_t without_ending(const uint8_t *text, size_t size, const char *const *endings)
{
    for (; *endings; endings++) {
        size_t cut = strlen(*endings);
        if (size > cut && text[size - cut - 1] != '\'' &&
            memcmp(text + size - cut, *endings, cut) == 0)
            return size - cut;
    }
    return size;
}

static void put_token(hr_tokens *tokens, const sentence *s, size_t from, size_t to, bool plain)
{
    static const char *const outer[] = {"'s", "'S", "'m", "'M", "'d", "'D", "'", NULL};
    static const char *const inner[] = {"n't", "N'T", "'ll", "'LL", "'re",
                                        "'RE", "'ve", "'VE", NULL};
    const uint8_t *text = s->text + from;
    size_t size = to - from;
    if (plain || (*text != '"' && !memchr(text, '\'', size))) {
        put_unfused(tokens, text, size, plain);
    } else if (s->marks[from] & OPENING_QUOTE || *text == '"') {
        put(tokens, (const uint8_t *)(s->marks[from] & OPENING_QUOTE ? "``" : "''"), 2);
    } else {
        size_t shorter = without_ending(text, size, outer);
        size_t stem = without_ending(text, shorter, inner);
        put_unfused(tokens, text, stem, false);
        put(tokens, text + stem, shorter - stem);
        put(tokens, text + shorter, size - shorter);
    }
}

static void cut(hr_tokens *tokens, const sentence *s)
{
    const uint8_t *end = s->text + s->size;
    for (const uint8_t *at = s->text; at < end;) {
        const uint8_t *start = at;
        unsigned all = hr_char_class(hr_char_next(&at, end));
        if (all & HR_CHAR_SPACE)
            continue;
        for (const uint8_t *next = at; at < end && !s->marks[at - s->text]; at = next) {
            unsigned class = hr_char_class(hr_char_next(&next, end));
            if (class & HR_CHAR_SPACE)
                break;
            all &= class;
        }
        put_token(tokens, s, (size_t)(start - s->text), (size_t)(at - s->text), all & HR_CHAR_WORD);
    }
}

static bool add_sentence(hr_tokens *tokens, hr_bytes text)
{
    tokens->signs.size = 0;
    for (const uint8_t *at = text.data, *end = at + text.size; at < end;) {
        size_t place = (size_t)(at - text.data);
        if (!(hr_char_class(hr_char_next(&at, end)) & (HR_CHAR_WORD | HR_CHAR_SPACE)))
            hr_buf_put(&tokens->signs, &place, sizeof place);
    }
    if (!hr_buf_reserve(&tokens->marks, text.size + 1) || tokens->signs.failed)
        return false;
    sentence s = {.text = text.data,
                  .size = text.size,
                  .marks = memset(tokens->marks.data, 0, text.size + 1),
                  .signs = (const size_t *)tokens->signs.data,
                  .n_signs = tokens->signs.size / sizeof(size_t)};
    mark_opening_quotes(&s);
    mark_last_period(&s);
    mark_punctuation(&s);
    mark_closing_apostrophes(&s);
    mark_brackets(&s);
    cut(tokens, &s);
    return !tokens->memory.failed;
}

bool hr_tokens_set(hr_tokens *tokens, hr_bytes text)
{
    tokens->memory.size = 0;
    hr_sentences sentences = hr_sentences_of(text);
    for (hr_bytes one; hr_sentences_next(&sentences, &one);)
        if (!add_sentence(tokens, one))
            return false;
    tokens->items = (hr_bytes *)tokens->memory.data;
    tokens->count = tokens->memory.size / sizeof(hr_bytes);
    return true;
}

void hr_tokens_clear(hr_tokens *tokens)
{
    hr_buf_free(&tokens->memory);
    hr_buf_free(&tokens->marks);
    hr_buf_free(&tokens->signs);
    *tokens = (hr_tokens){0};
}
