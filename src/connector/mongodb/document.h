/* Shorthands for commands and their replies. Rows never come this way. */
#ifndef HR_MONGO_DOCUMENT_H
#define HR_MONGO_DOCUMENT_H

#include <bson/bson.h>

#include "base/base.h"

/* These take a dotted path, and what they give points into `document`. */
bson_value_t hr_doc_value(const bson_t *document, const char *path);
const char *hr_doc_text(const bson_t *document, const char *path);
int64_t hr_doc_integer(const bson_t *document, const char *path, int64_t fallback);
/* A document or an array, which needs no bson_destroy; an empty one when there is none. */
bool hr_doc_child(const bson_t *document, const char *path, bson_t *out);
bool hr_doc_view(const bson_value_t *value, bson_t *out);

static inline bool hr_doc_present(bson_value_t value)
{
    return value.value_type != BSON_TYPE_EOD;
}

static inline bson_value_t hr_doc_int64(int64_t number)
{
    return (bson_value_t){.value_type = BSON_TYPE_INT64, .value.v_int64 = number};
}

/* Whether `word` is anywhere in the document's keys or values. */
bool hr_doc_mentions(const bson_t *document, const char *word);

/* Appends `value` if it is present. */
void hr_doc_put(bson_t *document, const char *key, bson_value_t value);
/* {key: child}, for a key that users chose: BCON reads one such as "[a" as syntax. Takes over
 * `child`. */
bson_t *hr_doc_wrap(const char *key, bson_t *child);
/* Appends `item` to an array, and destroys it. */
void hr_doc_push(bson_t *array, bson_t *item);

#endif
