#include "connector/mongodb/reply.h"

#define SMALLEST_DOCUMENT 5

/* Takes the next element off `items`. This runs for every row, and bson_iter_t is far slower. */
HR_INLINE bool take_item(hr_bytes *items, hr_bytes *document)
{
    const uint8_t *at = items->data, *end = at + items->size;
    if (at == end || *at != BSON_TYPE_DOCUMENT)
        return false;
    while (at < end && *at)
        at++;
    if (end - at <= SMALLEST_DOCUMENT)
        return false;
    size_t size = hr_load_u32(++at), left = (size_t)(end - at);
    if (size < SMALLEST_DOCUMENT || size > left)
        return false;
    *document = (hr_bytes){at, size};
    *items = (hr_bytes){at + size, left - size};
    return true;
}

bool hr_mongo_batch_read(hr_mongo_batch *out, const bson_t *reply)
{
    bson_t array;
    if (!hr_doc_child(reply, "cursor.nextBatch", &array) &&
        !hr_doc_child(reply, "cursor.firstBatch", &array))
        return false;
    *out = (hr_mongo_batch){
        .cursor = hr_doc_integer(reply, "cursor.id", 0),
        .items = {bson_get_data(&array) + sizeof(int32_t), array.len - SMALLEST_DOCUMENT},
        .record = hr_doc_integer(reply, "cursor.postBatchResumeToken.$recordId", 0),
    };
    hr_bytes rest = out->items;
    while (take_item(&rest, &out->last))
        out->rows++;
    return rest.size == 0;
}

void hr_mongo_batch_hand_over(const hr_mongo_batch *batch, bson_t *reply, hr_block *out)
{
    static const uint8_t padding[HR_BLOCK_PADDING];
    size_t start = (size_t)(batch->items.data - bson_get_data(reply));
    /* libbson allocates in powers of two, so this hardly ever moves the reply. */
    if (reply->len - start - batch->items.size < sizeof padding)
        BSON_APPEND_BINARY(reply, "", BSON_SUBTYPE_BINARY, padding, sizeof padding);
    uint8_t *memory = bson_destroy_with_steal(reply, true, NULL);
    bson_init(reply);
    out->kind = HR_BLOCK_BSON_ITEMS;
    out->rows = batch->rows;
    out->data = (hr_bytes){memory + start, batch->items.size};
    out->release = bson_free;
    out->owner = memory;
}

hr_bytes hr_mongo_item_at(hr_bytes items, size_t offset, int64_t *index)
{
    hr_bytes rest = items, document = {0};
    for (*index = 0; take_item(&rest, &document) && (size_t)(rest.data - items.data) <= offset;)
        ++*index;
    return document;
}
