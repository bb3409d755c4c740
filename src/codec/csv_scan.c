#include "codec/csv_scan.h"

/* The end of a block's last record is first looked for in this much of it. */
#define TAIL_BYTES (32 * HR_KIB)

hr_csv_ends hr_csv_scan_portable(hr_csv_syntax syntax, const uint8_t *at, size_t size,
                                 hr_csv_state *state)
{
    hr_csv_ends ends = {0};
    hr_csv_state now = *state;
    for (size_t i = 0; i < size; i++) {
        bool quote = syntax.quote && at[i] == syntax.quote;
        if (now == HR_CSV_QUOTED) {
            now = quote ? HR_CSV_CLOSED : HR_CSV_QUOTED;
        } else if (at[i] == syntax.delimiter || hr_is_line_end(at[i])) {
            ends.cells |= (uint64_t)1 << i;
            ends.records |= (uint64_t)hr_is_line_end(at[i]) << i;
            now = HR_CSV_START;
        } else if (quote && now != HR_CSV_PLAIN) {
            now = HR_CSV_QUOTED;
        } else if (!(now == HR_CSV_START && at[i] == ' ' && syntax.skip_spaces)) {
            now = HR_CSV_PLAIN;
        }
    }
    *state = now;
    return ends;
}

size_t hr_csv_record_end(hr_csv_syntax syntax, hr_bytes text, hr_csv_state *state, bool first)
{
    size_t end = 0;
    for (size_t at = 0; at < text.size; at += HR_CSV_WINDOW) {
        uint64_t records =
            hr_csv_scan(syntax, text.data + at, HR_MIN(text.size - at, HR_CSV_WINDOW), state)
                .records;
        if (records && first)
            return at + (size_t)__builtin_ctzll(records) + 1;
        if (records)
            end = at + HR_CSV_WINDOW - (size_t)__builtin_clzll(records);
    }
    return end;
}

size_t hr_csv_cell_end(hr_csv_syntax syntax, hr_bytes text, size_t at)
{
    for (hr_csv_state state = HR_CSV_START; at < text.size; at += HR_CSV_WINDOW) {
        uint64_t cells =
            hr_csv_scan(syntax, text.data + at, HR_MIN(text.size - at, HR_CSV_WINDOW), &state)
                .cells;
        if (cells)
            return at + (size_t)__builtin_ctzll(cells);
    }
    return text.size;
}

bool hr_csv_prove(hr_csv_syntax syntax, hr_bytes text, hr_csv_state *state)
{
    *state = HR_CSV_START;
    hr_csv_record_end(syntax, text, state, false);
    for (int start = HR_CSV_PLAIN; syntax.quote && start <= HR_CSV_CLOSED; start++) {
        hr_csv_state other = (hr_csv_state)start;
        hr_csv_record_end(syntax, text, &other, false);
        if (other != *state)
            return false;
    }
    return true;
}

/* The state at `offset`, if that is quick to prove. */
static bool find_state(hr_csv_syntax syntax, hr_bytes text, size_t offset, hr_csv_state *state)
{
    if (hr_csv_prove(syntax, (hr_bytes){text.data + offset - TAIL_BYTES / 2, TAIL_BYTES / 2},
                     state))
        return true;
    return !memchr(text.data, syntax.quote, offset);
}

size_t hr_csv_whole_records(hr_csv_syntax syntax, hr_bytes text)
{
    hr_csv_state state;
    if (text.size > 4 * TAIL_BYTES && find_state(syntax, text, text.size - TAIL_BYTES, &state)) {
        size_t offset = text.size - TAIL_BYTES;
        size_t end =
            hr_csv_record_end(syntax, (hr_bytes){text.data + offset, TAIL_BYTES}, &state, false);
        if (end)
            return offset + end;
    }
    state = HR_CSV_START;
    return hr_csv_record_end(syntax, text, &state, false);
}

bool hr_csv_unquote(hr_buf *out, hr_bytes cell, uint8_t quote)
{
    if (!hr_buf_reserve(out, cell.size + HR_CSV_WINDOW))
        return true; /* the buffer tells */
    const uint8_t *at = cell.data + 1, *end = cell.data + cell.size;
    uint8_t *to = out->data + out->size;
    while (at < end) {
        memcpy(to, at, HR_CSV_WINDOW);
        uint64_t quotes = hr_csv_find(at, quote);
        if (!quotes) {
            to += HR_CSV_WINDOW;
            at += HR_CSV_WINDOW;
            continue;
        }
        to += __builtin_ctzll(quotes);
        at += __builtin_ctzll(quotes) + 1;
        if (at < end && *at == quote) {
            to++, at++;
            continue;
        }
        while (at < end && (*at == ' ' || *at == '\t'))
            at++;
        if (at == end)
            out->size = (size_t)(to - out->data);
        return at == end;
    }
    return false;
}
