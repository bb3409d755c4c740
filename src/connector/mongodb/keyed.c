#include "connector/mongodb/keyed.h"

#include "connector/mongodb/primary.h"

#define STAGED_PAGE 1000

/* The name that $type knows; NULL for what cannot be a key. Numbers compare by value. */
static const char *type_name(bson_type_t type)
{
    switch (type) {
    case BSON_TYPE_DOUBLE:
    case BSON_TYPE_INT32:
    case BSON_TYPE_INT64:
    case BSON_TYPE_DECIMAL128: return "number";
    case BSON_TYPE_UTF8: return "string";
    case BSON_TYPE_DOCUMENT: return "object";
    case BSON_TYPE_BINARY: return "binData";
    case BSON_TYPE_OID: return "objectId";
    case BSON_TYPE_BOOL: return "bool";
    case BSON_TYPE_DATE_TIME: return "date";
    case BSON_TYPE_NULL: return "null";
    case BSON_TYPE_DBPOINTER: return "dbPointer";
    case BSON_TYPE_CODE: return "javascript";
    case BSON_TYPE_SYMBOL: return "symbol";
    case BSON_TYPE_CODEWSCOPE: return "javascriptWithScope";
    case BSON_TYPE_TIMESTAMP: return "timestamp";
    case BSON_TYPE_MINKEY: return "minKey";
    case BSON_TYPE_MAXKEY: return "maxKey";
    default: return NULL;
    }
}

/* A type is foreign if the target has values under the key, and none of that type. */
static hr_status is_foreign(const hr_mongo_target *target, const char *key, const char *type,
                            bool *out, hr_error *err)
{
    bool held;
    *out = false;
    HR_TRY(hr_mongo_any(target->sink, target->name,
                        BCON_NEW(key, "{", "$type", BCON_UTF8(type), "}"), &held, err));
    return held ? HR_OK
                : hr_mongo_any(target->sink, target->name,
                               BCON_NEW(key, "{", "$ne", BCON_NULL, "}"), out, err);
}

static hr_status check_key(const hr_mongo_target *target, hr_mongo_key_types *types, size_t index,
                           bson_type_t type, hr_error *err)
{
    const char *key = target->sink->keys[index], *name = type_name(type);
    /* A null would also match every document that lacks the field, and none lacks an _id. */
    if (type == BSON_TYPE_EOD || (type == BSON_TYPE_NULL && strcmp(key, "_id") != 0))
        return hr_fail(err, HR_DATA,
                       "the key \"%s\" is null or missing; mode %s needs it in every row, so fill "
                       "it in or name other columns with the option key",
                       key, target->sink->mode_name);
    if (!name)
        return hr_fail(err, HR_DATA, "the key \"%s\" is a list, a pattern or undefined", key);
    uint32_t bit = 1u << (type == BSON_TYPE_MINKEY ? 0 : type & 31);
    if (!target->was_empty && !((types->fitting[index] | types->foreign[index]) & bit)) {
        bool foreign;
        HR_TRY(is_foreign(target, key, name, &foreign, err));
        (foreign ? types->foreign : types->fitting)[index] |= bit;
    }
    if (types->foreign[index] & bit)
        return hr_fail(err, HR_DATA,
                       "the key \"%s\" has the type %s, which it has in no document of %s; give "
                       "the column the target's type with a schema",
                       key, name, target->sink->pool.address.place);
    return HR_OK;
}

static hr_status put_filter(const hr_mongo_target *target, hr_mongo_key_types *types,
                            const bson_t *row, bson_t *filter, hr_error *err)
{
    for (size_t i = 0; i < target->sink->n_keys; i++) {
        const char *key = target->sink->keys[i];
        bson_value_t value = hr_doc_value(row, key);
        HR_TRY(check_key(target, types, i, value.value_type, err));
        if (value.value_type != BSON_TYPE_DOCUMENT) {
            hr_doc_put(filter, key, value);
            continue;
        }
        bson_t literally;
        BSON_APPEND_DOCUMENT_BEGIN(filter, key, &literally);
        hr_doc_put(&literally, "$eq", value);
        bson_append_document_end(filter, &literally);
    }
    return HR_OK;
}

/* Whether the server would take one of the row's names for an operator or a path. */
static bool has_special_names(const bson_t *row)
{
    bson_iter_t field;
    for (bool valid = bson_iter_init(&field, row); valid && bson_iter_next(&field);) {
        const char *name = bson_iter_key(&field);
        if (!*name || *name == '$' || strchr(name, '.'))
            return true;
    }
    return false;
}

/* An _id that matched is not set: the server would refuse to make a 1 of one width another's. */
static void put_set(const hr_mongo_sink *sink, const bson_t *row, bson_t *statement)
{
    bson_t change, fields;
    BSON_APPEND_DOCUMENT_BEGIN(statement, "u", &change);
    BSON_APPEND_DOCUMENT_BEGIN(&change, "$set", &fields);
    if (hr_mongo_is_key(sink, "_id"))
        bson_copy_to_excluding_noinit(row, &fields, "_id", NULL);
    else
        bson_concat(&fields, row);
    bson_append_document_end(&change, &fields);
    bson_append_document_end(statement, &change);
}

static void put_change(const hr_mongo_sink *sink, const bson_t *row, bson_t *statement)
{
    bool unique = sink->n_keys == 1 && strcmp(sink->keys[0], "_id") == 0;
    if (sink->mode == HR_MONGO_DELETE) {
        BSON_APPEND_INT32(statement, "limit", unique);
        return;
    }
    bool special = has_special_names(row);
    if (sink->mode == HR_MONGO_UPSERT && special)
        BCON_APPEND(statement, "u", "[", "{", "$replaceWith", "{", "$literal", BCON_DOCUMENT(row),
                    "}", "}", "]");
    else if (sink->mode == HR_MONGO_UPSERT)
        BSON_APPEND_DOCUMENT(statement, "u", row);
    else if (special)
        BCON_APPEND(statement, "u", "[", "{", "$replaceWith", "{", "$mergeObjects", "[", "$$ROOT",
                    "{", "$literal", BCON_DOCUMENT(row), "}", "]", "}", "}", "]");
    else
        put_set(sink, row, statement);
    if (sink->mode == HR_MONGO_UPSERT)
        BSON_APPEND_BOOL(statement, "upsert", true);
    else
        BSON_APPEND_BOOL(statement, "multi", !unique);
}

hr_status hr_mongo_statement(const hr_mongo_target *target, hr_mongo_key_types *types,
                             hr_bytes document, hr_buf *out, hr_error *err)
{
    bson_t row, filter, statement = BSON_INITIALIZER;
    if (!bson_init_static(&row, document.data, document.size))
        return hr_fail(err, HR_DATA, "the document is not valid BSON");
    BSON_APPEND_DOCUMENT_BEGIN(&statement, "q", &filter);
    hr_status rc = put_filter(target, types, &row, &filter, err);
    bson_append_document_end(&statement, &filter);
    if (rc == HR_OK) {
        put_change(target->sink, &row, &statement);
        hr_buf_put(out, bson_get_data(&statement), statement.len);
    }
    bson_destroy(&statement);
    return rc;
}

/* An _id by which an attempt's statements lie together, in their order. */
typedef struct staged_id {
    uint64_t task, attempt, number;
} staged_id;

static staged_id id_of(const hr_mongo_receipt *attempt, int64_t number)
{
    return (staged_id){BSON_UINT64_TO_BE((uint64_t)attempt->task), attempt->attempt,
                       BSON_UINT64_TO_BE((uint64_t)number)};
}

#define BCON_ID(id) BCON_BIN(BSON_SUBTYPE_BINARY, (const uint8_t *)&(id), sizeof(id))

void hr_mongo_stage(const hr_mongo_receipt *attempt, hr_bytes statement, hr_buf *out)
{
    staged_id id = id_of(attempt, attempt->ids);
    bson_t staged = BSON_INITIALIZER;
    BCON_APPEND(&staged, "_id", BCON_ID(id), "statement",
                BCON_BIN(BSON_SUBTYPE_BINARY, statement.data, (uint32_t)statement.size));
    hr_buf_put(out, bson_get_data(&staged), staged.len);
    bson_destroy(&staged);
}

static hr_status refuse_staged(void *user, int64_t row, const char *reason, hr_error *err)
{
    const hr_mongo_receipt *const *attempt = (const hr_mongo_receipt *const *)user;
    return hr_fail(err, HR_DATA, "row %lld of those that task %lld staged: %s", (long long)row + 1,
                   (long long)(*attempt)->task, reason);
}

/* Adds the attempt's statements from number *next, as far as one reply holds them. */
static hr_status apply_page(hr_mongo_bulk *bulk, const hr_mongo_receipt *attempt, int64_t *next,
                            hr_error *err)
{
    staged_id from = id_of(attempt, *next), end = id_of(attempt, attempt->ids);
    bson_t *find =
        BCON_NEW("find", BCON_UTF8(bulk->target->staging), "filter", "{", "_id", "{", "$gte",
                 BCON_ID(from), "$lt", BCON_ID(end), "}", "}", "sort", "{", "_id", BCON_INT32(1),
                 "}", "batchSize", BCON_INT32(STAGED_PAGE), "singleBatch", BCON_BOOL(true));
    bson_t reply, page, staged;
    bson_iter_t item;
    hr_status rc = hr_mongo_call(bulk->target->sink, NULL, find, &reply, err);
    hr_doc_child(&reply, "cursor.firstBatch", &page);
    int64_t first = *next;
    for (bool valid = bson_iter_init(&item, &page);
         rc == HR_OK && valid && bson_iter_next(&item);) {
        hr_doc_view(bson_iter_value(&item), &staged);
        bson_value_t id = hr_doc_value(&staged, "_id"), bytes = hr_doc_value(&staged, "statement");
        if (bytes.value_type != BSON_TYPE_BINARY)
            break;
        memcpy(&from, id.value.v_binary.data, sizeof from);
        *next = (int64_t)BSON_UINT64_FROM_BE(from.number) + 1;
        hr_mongo_bulk_open(bulk);
        hr_buf_put(&bulk->command, bytes.value.v_binary.data, bytes.value.v_binary.data_len);
        rc = hr_mongo_bulk_add(bulk, *next - 1, err);
    }
    if (*next == first)
        *next = attempt->ids;
    bson_destroy(&reply);
    return rc == HR_OK ? hr_mongo_bulk_flush(bulk, err) : rc;
}

/* A commit that is called again applies all once more, to the same end, or finds nothing staged. */
hr_status hr_mongo_apply_staged(const hr_mongo_target *target, const hr_mongo_receipt *attempts,
                                size_t n_attempts, hr_error *err)
{
    const hr_mongo_receipt *attempt;
    hr_mongo_bulk bulk = {.target = target, .refuse = refuse_staged, .user = (void *)&attempt};
    hr_status rc = HR_OK;
    bool staged = false;
    for (attempt = attempts; rc == HR_OK && attempt < attempts + n_attempts; attempt++) {
        staged |= attempt->task > 0;
        for (int64_t next = 0; rc == HR_OK && next < attempt->ids;)
            rc = apply_page(&bulk, attempt, &next, err);
    }
    hr_mongo_bulk_clear(&bulk);
    return rc == HR_OK && staged ? hr_mongo_drop_staging(target, err) : rc;
}
