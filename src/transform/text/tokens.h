/* Cuts English text into the tokens of NLTK's word_tokenize: the Penn Treebank's conventions. */
#ifndef HR_TEXT_TOKENS_H
#define HR_TEXT_TOKENS_H

#include "base/base.h"

/* Start from {0}. */
typedef struct hr_tokens {
    hr_bytes *items; /* they borrow from the text, but for quotes, which become `` and '' */
    size_t count;
    hr_buf memory, marks, signs;
} hr_tokens;

/* False when memory is out. */
bool hr_tokens_set(hr_tokens *tokens, hr_bytes text);
void hr_tokens_clear(hr_tokens *tokens);

#endif
