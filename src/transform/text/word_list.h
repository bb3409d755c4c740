/* Finds any of many words and phrases in a text, as `\b(?:a|b|...)\b` does with re.IGNORECASE. */
#ifndef HR_TEXT_WORD_LIST_H
#define HR_TEXT_WORD_LIST_H

#include "transform/text/outline.h"

/* {0} is an empty list. */
typedef struct hr_word_list {
    struct hr_listed *entries; /* in the order of their hashes */
    size_t count;
    uint8_t *sieve; /* a bit for the top of each hash */
    int shift;
    bool signs, ascii_signs; /* an entry starts with what is not \w */
} hr_word_list;

/* Reads a local file with an entry on each line that is not blank. Clear `list` also on failure. */
hr_status hr_word_list_read(hr_word_list *list, const char *path, hr_error *err);
void hr_word_list_clear(hr_word_list *list);
bool hr_word_list_finds(const hr_word_list *list, hr_bytes text, const hr_outline *outline);

#endif
