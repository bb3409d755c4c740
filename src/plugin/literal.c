/* A literal is respelled as JSON, token by token, and Jansson checks the rest. */
#include "plugin/literal.h"

#include <ctype.h>

#define SPACE " \t\r\n"

/* These return what follows the token, or NULL. */

static const char *respell_escape(hr_buf *out, const char *at)
{
    if (*at == '\'')
        hr_buf_byte(out, '\'');
    else if (*at == 'x')
        hr_buf_text(out, "\\u00");
    else if (*at && strchr("\"\\bfnrtu", *at))
        hr_buf_printf(out, "\\%c", *at);
    else /* an unknown escape keeps its backslash */
        return hr_buf_text(out, "\\\\"), at;
    return at + 1;
}

static const char *respell_string(hr_buf *out, const char *at)
{
    char quote = *at++;
    hr_buf_byte(out, '"');
    while (*at && *at != quote) {
        uint8_t byte = (uint8_t)*at++;
        if (byte == '\\')
            at = respell_escape(out, at);
        else if (byte == '"' || byte < ' ')
            hr_buf_printf(out, "\\u%04x", byte);
        else
            hr_buf_byte(out, byte);
    }
    hr_buf_byte(out, '"');
    return *at ? at + 1 : NULL;
}

static const char *respell_word(hr_buf *out, const char *at)
{
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    hr_bytes word = {(const uint8_t *)at, strcspn(at, SPACE ",:()[]{}'\"")}, spelled = word;
    for (size_t i = 0; i < HR_COUNT(words); i++)
        if (hr_bytes_equal(word, hr_text_bytes(words[i][0])))
            spelled = hr_text_bytes(words[i][1]);
    /* Python also writes .5 and 5. */
    if (*at == '.' && isdigit((uint8_t)at[1]))
        hr_buf_byte(out, '0');
    hr_buf_put(out, spelled.data, spelled.size);
    if (at[word.size - 1] == '.')
        hr_buf_byte(out, '0');
    return at + word.size;
}

static const char *respell_mark(hr_buf *out, const char *at)
{
    char next = at[1 + strspn(at + 1, SPACE)];
    bool trailing = *at == ',' && next && strchr(")]}", next);
    if (!trailing)
        hr_buf_byte(out, *at == '(' ? '[' : *at == ')' ? ']' : (uint8_t)*at);
    return at + 1;
}

json_t *hr_parse_literal(const char *text)
{
    const size_t flags = JSON_DECODE_ANY | JSON_REJECT_DUPLICATES;
    json_t *value = json_loads(text, flags, NULL);
    if (value)
        return value;
    hr_buf json = {0};
    while (text && *text)
        text = strchr("'\"", *text)              ? respell_string(&json, text)
               : strchr(SPACE ",:()[]{}", *text) ? respell_mark(&json, text)
                                                 : respell_word(&json, text);
    value = text ? json_loads(hr_buf_string(&json), flags, NULL) : NULL;
    hr_buf_free(&json);
    return value;
}
