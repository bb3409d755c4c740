/* The loops over one column's cells. Each knows the usual spelling of its type, and only those
 * values that can teach the lattice nothing; any other cell goes the slow way. */
#include "codec/csv_decoder.h"

#include "base/calendar.h"
#include "codec/csv_cell.h"
#include "codec/csv_digits.h"

typedef enum spelling {
    WAY_NONE,
    WAY_TEXT,
    WAY_BOOL,
    WAY_INTEGER,
    WAY_REAL,
    WAY_DATE,
    WAY_TIMESTAMP
} spelling;

HR_INLINE bool read_digits(const uint8_t *at, size_t count, uint64_t *out)
{
    if (HR_LIKELY(count - 1 < 8))
        return hr_eight_digits(hr_load_u64(at), count, out);
    size_t first = (count - 1) % 8 + 1;
    if (count - 1 >= 19 || !hr_eight_digits(hr_load_u64(at), first, out))
        return false;
    for (uint64_t next; first < count; first += 8) {
        if (!hr_eight_digits(hr_load_u64(at + first), 8, &next))
            return false;
        *out = *out * 100000000 + next;
    }
    return true;
}

HR_INLINE bool read_integer(const uint8_t *at, size_t size, uint64_t largest, int64_t *out)
{
    bool negative = *at == '-';
    uint64_t digits;
    if (!read_digits(at + negative, size - negative, &digits))
        return false;
    *out = (int64_t)(negative ? -digits : digits);
    return (digits <= largest) & ((at[negative] != '0') | (size == 1));
}

/* Up to 7 digits, a point, and as many more as make 19. */
HR_INLINE bool read_long_real(const uint8_t *at, size_t count, uint8_t point, double *out)
{
    uint64_t word = hr_load_u64(at), integer, fraction;
    size_t whole = (size_t)__builtin_ctzll(hr_not_digits(word) | (uint64_t)1 << 63) / 8;
    size_t places = count - whole - 1;
    if (!whole || at[whole] != point || (whole > 1 && *at == '0') || count > 20 || places > 18 ||
        !read_digits(at + whole + 1, places, &fraction))
        return false;
    hr_eight_digits(word, whole, &integer);
    return hr_divide_exactly(integer * (uint64_t)hr_power_of_ten[places] + fraction, (int)places,
                             out);
}

HR_INLINE bool read_real(const uint8_t *at, size_t size, uint8_t point, double *out)
{
    static const double divisors[2][8] = {{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7},
                                          {-1, -1e1, -1e2, -1e3, -1e4, -1e5, -1e6, -1e7}};
    bool negative = *at == '-';
    size_t count = size - negative;
    if (HR_LIKELY(count - 1 < 8)) {
        uint64_t word = hr_load_u64(at + negative), others = word ^ HR_EACH_BYTE(point), digits;
        uint64_t points =
            (others - HR_EACH_BYTE(1)) & ~others & HR_EACH_BYTE(0x80) >> (64 - 8 * count);
        uint64_t before = ((points & -points) >> 7) - 1;
        size_t whole =
            HR_MIN((size_t)__builtin_ctzll(points | (uint64_t)1 << 63) / 8 + !points, count);
        count -= points != 0;
        bool odd =
            (!whole) | ((points != 0) & (whole == count)) | ((whole > 1) & ((uint8_t)word == '0'));
        if (HR_LIKELY(!odd && count &&
                      hr_eight_digits((word & before) | (word >> 8 & ~before), count, &digits))) {
            *out = (double)(int64_t)digits / divisors[negative][count - whole];
            return true;
        }
    } else if (count && read_long_real(at + negative, count, point, out)) {
        *out *= divisors[negative][0];
        return true;
    }
    return point == '.' && size && hr_csv_plain_real((hr_bytes){at, size}, out);
}

static bool learn_day(hr_known_day *known, const uint8_t *at)
{
    int64_t ticks;
    int scale;
    if (at[4] != '-' || !hr_parse_timestamp((hr_bytes){at, 10}, &ticks, &scale))
        return false;
    /* Further off, a time may not fit in nanoseconds, which the lattice wants to know. */
    int64_t days = ticks / 1000 / HR_SECONDS_PER_DAY;
    if (llabs(days) > 106000)
        return false;
    *known = (hr_known_day){hr_load_u64(at), (uint16_t)(at[8] | at[9] << 8), (int32_t)days};
    return true;
}

HR_INLINE bool read_day(hr_csv_decoder *decoder, const uint8_t *at, int32_t *out)
{
    size_t number = (size_t)(at[2] * 10 + at[3]) * 372 + (size_t)(at[5] * 10 + at[6]) * 31 +
                    (size_t)(at[8] * 10 + at[9]);
    hr_known_day *known = &decoder->known_days[number % HR_KNOWN_DAYS];
    if (HR_UNLIKELY(known->year_and_month != hr_load_u64(at) ||
                    known->day != (at[8] | at[9] << 8) || !known->day) &&
        !learn_day(known, at))
        return false;
    *out = known->days;
    return true;
}

/* 2024-12-31 23:59:59, with any fraction that the scale holds. */
HR_INLINE bool read_timestamp(hr_csv_decoder *decoder, const uint8_t *at, size_t size, int scale,
                              int64_t *out)
{
    int32_t days;
    if (size < 19 || (at[10] != ' ' && at[10] != 'T') || !read_day(decoder, at, &days))
        return false;
    uint64_t clock = hr_load_u64(at + 11) ^ hr_load_u64("00:00:00"), fraction = 0;
    uint64_t too_high = (clock | (clock + 0x767A7F767A7F767Du)) & HR_EACH_BYTE(0x80);
    clock = clock * 10 + (clock >> 8);
    int64_t hour = (uint8_t)clock, minute = (uint8_t)(clock >> 24), second = (uint8_t)(clock >> 48);
    if (too_high || hour > 23)
        return false;
    if (size > 19) {
        size_t count = size - 20;
        if (at[19] != '.' || count > 9 || !read_digits(at + 20, count, &fraction))
            return false;
        if (fraction && !hr_rescale((int64_t *)&fraction, (int)count, scale))
            return false;
    }
    int64_t seconds = (int64_t)days * HR_SECONDS_PER_DAY + hour * 3600 + minute * 60 + second;
    *out = seconds * hr_power_of_ten[scale] + (int64_t)fraction;
    return true;
}

HR_INLINE bool read_bool(const uint8_t *at, size_t size, uint8_t *out)
{
    uint32_t word = hr_load_u32(at);
    bool yes = (word == hr_load_u32("true")) | (word == hr_load_u32("True")) |
               (word == hr_load_u32("TRUE"));
    bool no = (((word == hr_load_u32("fals")) | (word == hr_load_u32("Fals"))) & (at[4] == 'e')) |
              ((word == hr_load_u32("FALS")) & (at[4] == 'E'));
    *out = yes;
    return (yes & (size == 4)) | (no & (size == 5));
}

HR_INLINE bool read_text(hr_buf *out, const uint8_t *at, size_t size, uint8_t quote)
{
    if (*at == quote && quote)
        return hr_csv_unquote(out, (hr_bytes){at, size}, quote);
    if (!hr_buf_reserve(out, size + 32))
        return false;
    if (size <= 32)
        memcpy(out->data + out->size, at, 32);
    else
        memcpy(out->data + out->size, at, size);
    out->size += size;
    return true;
}

HR_INLINE hr_bytes cell_at(const uint8_t *text, const uint32_t *ends, bool skip_spaces)
{
    uint32_t start = ends[0] + 1;
    while (HR_UNLIKELY(skip_spaces) && start < ends[1] && text[start] == ' ')
        start++;
    return (hr_bytes){text + start, ends[1] - start};
}

/* Fills the slots of the rows from `row` on, and returns the first row that it cannot. */
HR_INLINE size_t run(hr_csv_decoder *decoder, hr_builder *builder, size_t column, size_t row,
                     spelling way)
{
    const hr_type *type = builder->type;
    const hr_csv_syntax syntax = decoder->layout->syntax;
    const uint32_t *ends = hr_csv_items(&decoder->ends) + column,
                   *rows = hr_csv_items(&decoder->rows);
    const uint8_t *text = decoder->text.data;
    const size_t n_rows = hr_csv_count(&decoder->rows), first = decoder->root->length;
    const uint64_t largest =
        decoder->decoding.strict || type->facts & HR_FACT_BIG ? INT64_MAX : (uint64_t)1 << 53;
    const uint8_t point =
        type->facts & HR_FACT_SECOND_READING || decoder->layout->given.decimal == ',' ? ',' : '.';
    const bool nullable = type->flags & ARROW_FLAG_NULLABLE,
               zoned = way == WAY_TIMESTAMP && type->format[4];
    const int scale = type->scale;
    void *slots = builder->slots;
    /* Where four at a time fail at once, they are tried ever more rarely. */
    size_t next_try = (way == WAY_INTEGER || way == WAY_REAL) && nullable ? row : SIZE_MAX,
           pause = 4;
    for (; row < n_rows; row++) {
        if (row == next_try) {
            size_t count = hr_csv_short_numbers(
                (hr_csv_cells){text, ends, rows + row, n_rows - row}, way == WAY_REAL ? point : 0,
                slots, builder->nulls, first + row, &builder->has_nulls);
            if ((row += count) == n_rows)
                break;
            pause = count ? 4 : 4 * pause;
            next_try = row + pause;
        }
        hr_bytes cell = cell_at(text, ends + rows[row], syntax.skip_spaces);
        const uint8_t *at = cell.data;
        size_t slot = first + row, size = cell.size;
        bool done = false;
        if (!size) {
            if (!nullable)
                break;
            builder->has_nulls = true;
            builder->nulls[slot / 8] |= (uint8_t)(1u << slot % 8);
        } else if (way != WAY_TEXT && HR_UNLIKELY(*at == syntax.quote) && size > 2 &&
                   at[size - 1] == *at && *at) {
            at++;
            size -= 2;
        }
        switch (way) {
        case WAY_TEXT:
            done = !size || read_text(&builder->bytes, at, size, syntax.quote);
            ((uint32_t *)slots)[slot] = (uint32_t)builder->bytes.size;
            break;
        case WAY_BOOL:
            ((uint8_t *)slots)[slot] = 0;
            done = !size || read_bool(at, size, (uint8_t *)slots + slot);
            break;
        case WAY_INTEGER:
            ((int64_t *)slots)[slot] = 0;
            done = !size || read_integer(at, size, largest, (int64_t *)slots + slot);
            break;
        case WAY_REAL:
            ((double *)slots)[slot] = 0;
            done = !size || read_real(at, size, point, (double *)slots + slot);
            break;
        case WAY_DATE:
            ((int32_t *)slots)[slot] = 0;
            done = !size || (size == 10 && read_day(decoder, at, (int32_t *)slots + slot));
            break;
        case WAY_TIMESTAMP:
            ((int64_t *)slots)[slot] = 0;
            done = !size ||
                   ((!zoned || at[size - 1] == 'Z') &&
                    read_timestamp(decoder, at, size - zoned, scale, (int64_t *)slots + slot));
            break;
        default: break;
        }
        if (HR_UNLIKELY(!done))
            break;
    }
    builder->length = (uint32_t)(first + row);
    return row;
}

static spelling way_of(const hr_csv_decoder *decoder, const hr_builder *builder)
{
    const hr_type *type = builder->type;
    const hr_csv_options *given = &decoder->layout->given;
    bool strict = decoder->decoding.strict;
    if (given->null_values || !(strict || type->facts & HR_FACT_CELLS))
        return WAY_NONE;
    /* Digits may be a date, if its format has nothing between its fields. */
    bool numbers = !given->date_format || strpbrk(given->date_format, "-/. ");
    bool decided = strict ? given->decimal || decoder->layout->syntax.delimiter != ';'
                          : type->facts & (HR_FACT_FIRST_READING | HR_FACT_SECOND_READING);
    bool iso = !given->date_format || !hr_starts_with(given->date_format, "%Y-");
    switch (builder->shortcut) {
    case HR_SHORTCUT_STRING:
        return type->facts & (HR_FACT_MARKS | HR_FACT_CODES) ? WAY_NONE : WAY_TEXT;
    case HR_SHORTCUT_BOOL: return WAY_BOOL;
    case HR_SHORTCUT_INT64: return numbers ? WAY_INTEGER : WAY_NONE;
    case HR_SHORTCUT_DOUBLE: return numbers && decided ? WAY_REAL : WAY_NONE;
    default: break;
    }
    if (type->kind == HR_KIND_DATE && type->width == 4 && iso)
        return WAY_DATE;
    return type->kind == HR_KIND_TIMESTAMP && iso ? WAY_TIMESTAMP : WAY_NONE;
}

static size_t run_any(hr_csv_decoder *decoder, hr_builder *builder, size_t column, size_t row,
                      spelling way)
{
    switch (way) {
    case WAY_TEXT: return run(decoder, builder, column, row, WAY_TEXT);
    case WAY_BOOL: return run(decoder, builder, column, row, WAY_BOOL);
    case WAY_INTEGER: return run(decoder, builder, column, row, WAY_INTEGER);
    case WAY_REAL: return run(decoder, builder, column, row, WAY_REAL);
    case WAY_DATE: return run(decoder, builder, column, row, WAY_DATE);
    default: return run(decoder, builder, column, row, WAY_TIMESTAMP);
    }
}

hr_status hr_csv_convert(hr_csv_decoder *decoder, size_t column)
{
    hr_builder *builder = decoder->columns[column];
    const uint32_t *ends = hr_csv_items(&decoder->ends) + column,
                   *rows = hr_csv_items(&decoder->rows);
    size_t n_rows = hr_csv_count(&decoder->rows);
    uint32_t first = decoder->root->length;
    for (size_t row = 0; row < n_rows; row++) {
        spelling way = way_of(decoder, builder);
        if (way != WAY_NONE) {
            if (!hr_builder_seek(builder, first + (uint32_t)row, (uint32_t)(n_rows - row)))
                return hr_no_memory(decoder->err);
            row = run_any(decoder, builder, column, row, way);
        }
        while (builder->type->kind == HR_KIND_NULL && row < n_rows &&
               ends[rows[row]] + 1 == ends[rows[row] + 1])
            row++;
        if (row == n_rows)
            break;
        hr_bytes cell =
            cell_at(decoder->text.data, ends + rows[row], decoder->layout->syntax.skip_spaces);
        bool misfit;
        hr_status rc = hr_csv_put(decoder, builder, first + (uint32_t)row, cell, &misfit);
        HR_TRY(rc == HR_DATA
                   ? hr_csv_refuse(decoder, row, (size_t)(cell.data - decoder->text.data), misfit)
                   : rc);
    }
    return HR_OK;
}
