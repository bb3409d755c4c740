/* Tells an insert that has landed before from one that conflicts with another document. */
#include <xxhash.h>

#include "connector/mongodb/bulk.h"
#include "connector/mongodb/primary.h"

typedef struct suspect {
    XXH128_hash_t print;
    hr_mongo_item *item;
} suspect;

typedef struct search {
    const char *time_field;
    suspect *suspects; /* by print */
    size_t count;
} search;

/* A time series reorders what it stores, so there a row is known by its _id and its time. */
static XXH128_hash_t print_of(hr_bytes document, const char *time_field)
{
    bson_t whole, known_by = BSON_INITIALIZER;
    if (!time_field || !bson_init_static(&whole, document.data, document.size))
        return XXH3_128bits(document.data, document.size);
    hr_doc_put(&known_by, "", hr_doc_value(&whole, "_id"));
    hr_doc_put(&known_by, "", hr_doc_value(&whole, time_field));
    XXH128_hash_t print = XXH3_128bits(bson_get_data(&known_by), known_by.len);
    bson_destroy(&known_by);
    return print;
}

static void mark(void *user, const bson_t *document)
{
    const search *self = user;
    XXH128_hash_t print =
        print_of((hr_bytes){bson_get_data(document), document->len}, self->time_field);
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
    search self = {bulk->target->time_field, calloc(n_items + 1, sizeof(suspect)), 0};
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
        self.suspects[self.count++] = (suspect){print_of(bytes, self.time_field), item};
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
