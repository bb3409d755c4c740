/* Cuts text into sentences as NLTK's Punkt does, with two short lists in place of a model. */
#ifndef HR_TEXT_SENTENCES_H
#define HR_TEXT_SENTENCES_H

#include "base/base.h"

typedef struct hr_sentences {
    const uint8_t *start, *end; /* of what is left */
    const uint8_t *stop;        /* the next ., ? or ! that may end a sentence, or `end` */
    const uint8_t *word;        /* where the word before it starts */
} hr_sentences;

hr_sentences hr_sentences_of(hr_bytes text);
bool hr_sentences_next(hr_sentences *sentences, hr_bytes *sentence);

#endif
