#include "codec/csv_cell.h"

#include <math.h>

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t';
}

hr_bytes hr_csv_trim(hr_bytes text)
{
    while (text.size && is_blank(text.data[0]))
        text.data++, text.size--;
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

static bool is_among(hr_bytes text, const char *const *words)
{
    for (; *words; words++)
        if (hr_bytes_equal(text, hr_text_bytes(*words)))
            return true;
    return false;
}

#define IS_AMONG(text, ...) is_among(text, (const char *const[]){__VA_ARGS__, NULL})

static bool read_word(hr_csv_cell *out, hr_bytes text, const hr_csv_layout *layout)
{
    hr_value value = {.kind = HR_VALUE_DOUBLE};
    bool negative = text.data[0] == '-';
    hr_bytes size = {text.data + negative, text.size - negative};
    if (IS_AMONG(text, "true", "True", "TRUE", "false", "False", "FALSE")) {
        out->kind = HR_CELL_BOOL;
        value = (hr_value){.kind = HR_VALUE_BOOL, .integer = text.size == 4};
    } else if (IS_AMONG(size, "nan", "NaN", "inf", "Inf", "Infinity")) {
        out->kind = HR_CELL_NUMBER;
        out->facts = HR_FACT_FIRST_FRACTION | HR_FACT_SECOND_FRACTION;
        value.real = (size.data[0] | 0x20) == 'n' ? NAN : negative ? -INFINITY : INFINITY;
    } else if (!layout->given.null_values &&
               IS_AMONG(text, "NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N")) {
        out->kind = HR_CELL_MARK;
    } else {
        return false;
    }
    out->readings[0] = out->readings[1] = value;
    return true;
}

void hr_csv_read_cell(hr_csv_cell *out, hr_bytes whole, const hr_csv_layout *layout, bool lenient)
{
    hr_bytes text = hr_csv_trim(whole);
    const char *format = layout->given.date_format;
    out->kind = HR_CELL_MARK;
    out->facts = 0;
    if (!text.size)
        return;
    if (text.size <= HR_LONGEST_VALUE &&
        ((format && hr_csv_read_time(out, text, format)) ||
         hr_csv_read_number(out, text, layout, lenient) ||
         (!format && hr_csv_read_time(out, text, NULL)) || read_word(out, text, layout)))
        return;
    out->kind = HR_CELL_TEXT;
    out->facts = 0;
    out->readings[0] = out->readings[1] = (hr_value){.kind = HR_VALUE_STRING, .bytes = whole};
}

hr_type *hr_csv_cell_type(const hr_csv_cell *cell)
{
    static const char *const formats[] = {
        "u", "u", "b", "l", "tdD", "tsm:", "tsu:", "tsn:", "tsm:UTC", "tsu:UTC", "tsn:UTC"};
    const char *format = formats[cell->kind];
    if (cell->kind == HR_CELL_NUMBER && cell->readings[0].kind == HR_VALUE_DOUBLE)
        format = cell->facts & HR_FACT_CODES ? "u" : "g";
    hr_type *type = hr_type_new("", format);
    if (type)
        type->facts =
            cell->facts | HR_FACT_CELLS | (cell->kind == HR_CELL_MARK ? HR_FACT_MARKS : 0);
    return type;
}
