/* Tells an insert that has landed before from one that conflicts with another document. */
#include <xxhash.h>

#include "connector/mongodb/bulk.h"
#include "connector/mongodb/primary.h"

typedef struct suspect {
    XXH128_hash_t print;
    hr_mongo_item *item;
} suspect;

typedef struct search {
    bool reorders;     /* the fields of what it stores, as a time series does */
    suspect *suspects; /* by print */
    size_t count;
} search;

/* The same for any order of a document's fields, at any depth. */
static XXH128_hash_t print_fields(const bson_t *document)
{
    XXH128_hash_t sum = {0};
    bson_iter_t field;
    for (bool valid = bson_iter_init(&field, document); valid && bson_iter_next(&field);) {
        bson_t inner, alone = BSON_INITIALIZER;
        XXH128_hash_t print;
        if (BSON_ITER_HOLDS_DOCUMENT(&field) || BSON_ITER_HOLDS_ARRAY(&field)) {
            hr_doc_view(bson_iter_value(&field), &inner);
            print = print_fields(&inner);
            BSON_APPEND_BINARY(&alone, bson_iter_key(&field), BSON_SUBTYPE_USER, (uint8_t *)&print,
                               sizeof print);
        } else {
            bson_append_iter(&alone, NULL, 0, &field);
        }
        print = XXH3_128bits(bson_get_data(&alone), alone.len);
        sum.low64 += print.low64;
        sum.high64 += print.high64;
        bson_destroy(&alone);
    }
    return sum;
}

static XXH128_hash_t print_of(const search *self, const bson_t *document)
{
    return self->reorders ? print_fields(document)
                          : XXH3_128bits(bson_get_data(document), document->len);
}

static void mark(void *user, const bson_t *document)
{
    const search *self = user;
    XXH128_hash_t print = print_of(self, document);
    suspect *at = bsearch(&print, self->suspects, self->count, sizeof *at, XXH128_cmp);
    while (at && at > self->suspects && XXH128_isEqual(at[-1].print, print))
        at--;
    for (; at && at < self->suspects + self->count && XXH128_isEqual(at->print, print); at++)
        at->item->stored = true;
}

hr_status hr_mongo_find_stored(hr_mongo_bulk *bulk, hr_error *err)
{
    size_t n_items;
    hr_mongo_item *items = hr_mongo_items(bulk, &n_items);
    search self = {bulk->target->is_time_series, calloc(n_items + 1, sizeof(suspect)), 0};
    if (!self.suspects)
        return hr_no_memory(err);
    bson_t ids = BSON_INITIALIZER;
    for (hr_mongo_item *item = items; item < items + n_items; item++) {
        hr_bytes bytes = hr_mongo_item_bytes(bulk, item);
        bson_t document;
        item->stored = false;
        if (item->settled || !bson_init_static(&document, bytes.data, bytes.size))
            continue;
        char digits[16];
        const char *index;
        bson_uint32_to_string((uint32_t)self.count, &index, digits, sizeof digits);
        hr_doc_put(&ids, index, hr_doc_value(&document, "_id"));
        self.suspects[self.count++] = (suspect){print_of(&self, &document), item};
    }
    qsort(self.suspects, self.count, sizeof(suspect), XXH128_cmp);
    bson_t *find =
        BCON_NEW("find", BCON_UTF8(hr_mongo_inserts_into(bulk->target)), "filter", "{", "_id", "{",
                 "$in", BCON_ARRAY(&ids), "}", "}", "readConcern", "{", "level", "local", "}");
    hr_status rc = hr_mongo_each(bulk->target->sink, find, mark, &self, err);
    bson_destroy(&ids);
    free(self.suspects);
    return rc;
}
