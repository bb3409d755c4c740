/* What the text of one cell means. */
#ifndef HR_CSV_CELL_H
#define HR_CSV_CELL_H

#include "codec/csv_layout.h"
#include "column/value.h"

/* No number or time is spelled longer. */
#define HR_LONGEST_VALUE 127

typedef enum hr_cell_kind {
    HR_CELL_TEXT,
    HR_CELL_MARK, /* of a missing value */
    HR_CELL_BOOL,
    HR_CELL_NUMBER,
    HR_CELL_DATE,
    HR_CELL_TIMESTAMP,                       /* and the next two: in ms, us and ns */
    HR_CELL_INSTANT = HR_CELL_TIMESTAMP + 3, /* the same with a zone */
} hr_cell_kind;

typedef struct hr_csv_cell {
    hr_cell_kind kind;
    unsigned facts;
    hr_value readings[2]; /* the same twice, unless `facts` has HR_FACT_TWO_READINGS */
    char spellings[2][HR_LONGEST_VALUE + 1]; /* of numbers, which the readings may borrow */
} hr_csv_cell;

/* With `lenient`, a schema asks for a value, so 007 and +7 are numbers, of any length. */
void hr_csv_read_cell(hr_csv_cell *out, hr_bytes whole, const hr_csv_layout *layout, bool lenient);
/* The type that the cell has by itself; NULL when memory is out. */
hr_type *hr_csv_cell_type(const hr_csv_cell *cell);
hr_bytes hr_csv_trim(hr_bytes text);

/* The parts of hr_csv_read_cell, for trimmed text of at most HR_LONGEST_VALUE bytes. */
bool hr_csv_read_number(hr_csv_cell *out, hr_bytes text, const hr_csv_layout *layout, bool lenient);
bool hr_csv_read_time(hr_csv_cell *out, hr_bytes text, const char *date_format);
/* Digits with at most a minus, a point and a signed exponent, all of which a double holds. */
bool hr_csv_plain_real(hr_bytes text, double *out);

#endif
