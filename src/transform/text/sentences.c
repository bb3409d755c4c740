#include "transform/text/sentences.h"

#include "base/unicode.h"

/* A period after one of the first ends no sentence, unless a capitalized second follows. */
static const char abbreviations[] =
    " mr mrs ms dr prof jr sr st gen col lt maj sen rep inc corp co ltd bros vs ft ave"
    " jan feb aug sep sept oct nov dec a.m p.m u.s u.k u.n u.s.a ph.d ";
static const char openers[] = " the this these there it he i in but yet if when while since "
                              "although though however even so some many most both ";

typedef const uint8_t *place;

static bool among(uint32_t code, const char *ascii)
{
    return code && code < 0x80 && strchr(ascii, (int)code);
}

static uint32_t code_at(place at, place end)
{
    return at < end ? hr_char_next(&at, end) : ' ';
}

static bool is_space(uint32_t code)
{
    return hr_char_class(code) & HR_CHAR_SPACE;
}

static bool is_typeset_quote(uint32_t code)
{
    return code == 0xAB || code == 0xBB || code == 0x2018 || code == 0x2019 || code == 0x201C ||
           code == 0x201D;
}

static bool is_never_in_word(uint32_t code)
{
    return !(hr_char_class(code) & HR_CHAR_WORD) &&
           (among(code, "()[]{}\"';:*@?!") || is_typeset_quote(code));
}

/* Past the code points from `at` that are, or are not, spaces. */
static place skip(place at, place end, bool spaces)
{
    for (place next = at; at < end && is_space(hr_char_next(&next, end)) == spaces;)
        at = next;
    return at;
}

/* Past a dash of hyphens or an ellipsis, also a spaced one; `at` if none starts there. */
static place skip_long_sign(place at, place end)
{
    if (end - at < 2 || (*at != '-' && *at != '.'))
        return at;
    place after = at + 1;
    while (after < end && *after == *at)
        after++;
    if (after - at > 1)
        return after;
    int dots = 1;
    for (place next = after; *at == '.' && next < end && *next != '\n'; dots++) {
        if (!is_space(hr_char_next(&next, end)) || next == end || *next++ != '.')
            break;
        after = next;
    }
    return dots > 2 ? after : at;
}

static bool ends_word(place at, place end)
{
    uint32_t code = code_at(at, end);
    return is_space(code) || is_never_in_word(code) || skip_long_sign(at, end) != at;
}

/* The next of Punkt's tokens, in which a word keeps its period; empty after the last. */
static hr_bytes next_token(place *at, place end)
{
    place start = skip(*at, end, true);
    *at = skip_long_sign(start, end);
    if (*at == start && start < end && !among(hr_char_next(at, end), "()[]{}\"`:;&#*@-,"))
        while (!ends_word(*at, end) && !(**at == ',' && ends_word(*at + 1, end)))
            hr_char_next(at, end);
    return (hr_bytes){start, (size_t)(*at - start)};
}

static bool is_listed(const char *list, place word, place end)
{
    char wanted[16] = " ";
    size_t size = (size_t)(end - word);
    if (size + 3 > sizeof wanted || memchr(word, 0, size))
        return false;
    for (size_t i = 0; i < size; i++)
        wanted[i + 1] = (char)hr_ascii_lower(word[i]);
    wanted[size + 1] = ' ';
    return strstr(list, wanted);
}

static bool is_number(place at, place end)
{
    at += at < end && (*at == '.' || *at == ',');
    if (!(hr_char_class(code_at(at, end)) & HR_CHAR_DECIMAL))
        return false;
    while (at < end) {
        uint32_t code = hr_char_next(&at, end);
        if (!(hr_char_class(code) & HR_CHAR_DECIMAL) && !among(code, ",.-"))
            return false;
    }
    return true;
}

static bool is_initial(place at, place period)
{
    unsigned class = hr_char_class(hr_char_next(&at, period));
    return at == period && (class & (HR_CHAR_WORD | HR_CHAR_DECIMAL)) == HR_CHAR_WORD;
}

static bool ends_sentence(hr_bytes token, hr_bytes next)
{
    place last = token.data + token.size - 1, next_end = next.data + next.size;
    if (token.size == 1 || *last != '.')
        return token.size == 1 && among(*last, ".?!");
    uint32_t first = code_at(next.data, next_end);
    bool upper = hr_char_class(first) & HR_CHAR_UPPER;
    place hyphen = memrchr(token.data, '-', token.size);
    if (last[-1] == '.' || is_listed(abbreviations, hyphen ? hyphen + 1 : token.data, last))
        return upper && is_listed(openers, next.data, next_end - (next_end[-1] == '.'));
    bool goes_on = hr_char_is_lower(first) || (next.size == 1 && among(first, ";:,.!?"));
    if (is_initial(token.data, last))
        return !goes_on && !upper;
    return !goes_on || !is_number(token.data, last);
}

static bool holds_sentence_end(place at, place end)
{
    hr_bytes token = next_token(&at, end);
    for (hr_bytes next; (next = next_token(&at, end)).size; token = next)
        if (ends_sentence(token, next))
            return true;
    return false;
}

/* Finds the first stop from `at`, and the word before it unless that is the last stop's too. */
static void find_stop(hr_sentences *sentences, place at)
{
    place from = at, end = sentences->end;
    for (; at < end; at++) {
        if (*at != '.' && *at != '?' && *at != '!')
            continue;
        uint32_t next = code_at(at + 1, end);
        if (at + 1 < end && (is_space(next) || is_never_in_word(next)))
            break;
    }
    sentences->stop = at;
    while (at > from && !among(at[-1], " \t\n\r\v\f"))
        at--;
    if (at > from)
        sentences->word = at;
}

hr_sentences hr_sentences_of(hr_bytes text)
{
    hr_bytes stripped = hr_unicode_strip(text);
    hr_sentences sentences = {.start = text.data,
                              .end = stripped.size ? stripped.data + stripped.size : text.data,
                              .word = text.data};
    find_stop(&sentences, text.data);
    return sentences;
}

/* Past the quotes and brackets at `at`, if they close the sentence before them; else NULL. */
static place skip_closers(place at, place end)
{
    while (at < end) {
        uint32_t code = hr_char_next(&at, end);
        if (!among(code, "\"')]}") && !is_typeset_quote(code))
            break;
        if (is_space(code_at(at, end)) || (end - at > 1 && at[0] == '-' && at[1] == '-'))
            return at;
    }
    return NULL;
}

bool hr_sentences_next(hr_sentences *sentences, hr_bytes *sentence)
{
    place start = sentences->start, end = sentences->end, after = end;
    while (sentences->stop < end) {
        place stop = sentences->stop, word = sentences->word;
        find_stop(sentences, stop + 1);
        if (sentences->stop < end && sentences->word < stop) /* a word's last stop decides */
            continue;
        place next = skip(stop + 1, end, true), context_end = next;
        if (next == stop + 1)
            hr_char_next(&context_end, end);
        else
            context_end = skip(next, end, false);
        if (holds_sentence_end(word, context_end)) {
            place closed = skip_closers(next, end);
            after = closed ? closed : stop + 1;
            break;
        }
    }
    *sentence = (hr_bytes){start, (size_t)(after - start)};
    sentences->start = skip(after, end, true);
    return start < end;
}
