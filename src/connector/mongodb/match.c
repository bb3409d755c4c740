/* MongoDB negates in two values and looks inside arrays, so NOT is never sent. Each condition is
 * instead turned into the documents for which it may be true, or may be false. A query operator
 * matches only values of its operand's kind, just as a comparison of other kinds is unknown here.
 *
 * Throughout, a NULL query stands for all documents. */
#include "connector/mongodb/match.h"

#include <math.h>

#include "plugin/filter.h"

/* Well within what a server takes. */
#define DEEPEST_QUERY 30
#define LARGEST_QUERY (4 * HR_MIB)
#define MOST_RANGES 100
#define LONGEST_PATTERN 256

/* The documents that match any of some clauses about one field. */
typedef struct leaf {
    const char *path;
    unsigned facts;
    bson_t clauses;
    uint32_t count;
} leaf;

/* The nearest values on both sides of a literal that the server compares as we do. */
typedef struct bounds {
    bson_value_t low, high;
    bool exact;
} bounds;

static const hr_family families[] = {
    [BSON_TYPE_DOUBLE] = HR_FAMILY_NUMBER,     [BSON_TYPE_UTF8] = HR_FAMILY_STRING,
    [BSON_TYPE_DOCUMENT] = HR_FAMILY_OTHER,    [BSON_TYPE_ARRAY] = HR_FAMILY_OTHER,
    [BSON_TYPE_BINARY] = HR_FAMILY_BINARY,     [BSON_TYPE_UNDEFINED] = HR_FAMILY_OTHER,
    [BSON_TYPE_OID] = HR_FAMILY_OBJECT_ID,     [BSON_TYPE_BOOL] = HR_FAMILY_BOOL,
    [BSON_TYPE_DATE_TIME] = HR_FAMILY_INSTANT, [BSON_TYPE_NULL] = HR_FAMILY_NULL,
    [BSON_TYPE_REGEX] = HR_FAMILY_OTHER,       [BSON_TYPE_DBPOINTER] = HR_FAMILY_OTHER,
    [BSON_TYPE_CODE] = HR_FAMILY_OTHER,        [BSON_TYPE_SYMBOL] = HR_FAMILY_OTHER,
    [BSON_TYPE_CODEWSCOPE] = HR_FAMILY_OTHER,  [BSON_TYPE_INT32] = HR_FAMILY_NUMBER,
    [BSON_TYPE_TIMESTAMP] = HR_FAMILY_OTHER,   [BSON_TYPE_INT64] = HR_FAMILY_NUMBER,
    [BSON_TYPE_DECIMAL128] = HR_FAMILY_NUMBER,
};

/* hr_doc_push counts the items each time, which a long list cannot afford. */
static void append_item(bson_t *array, uint32_t *count, bson_value_t value)
{
    char room[16];
    const char *key;
    bson_uint32_to_string((*count)++, &key, room, sizeof room);
    hr_doc_put(array, key, value);
}

/* Takes over `query`. */
static void append_query(bson_t *array, uint32_t *count, bson_t *query)
{
    append_item(array, count,
                (bson_value_t){.value_type = BSON_TYPE_DOCUMENT,
                               .value.v_doc = {(uint8_t *)bson_get_data(query), query->len}});
    bson_destroy(query);
}

/* Takes over `operators`. */
static void add(leaf *self, bson_t *operators)
{
    append_query(&self->clauses, &self->count, hr_doc_wrap(self->path, operators));
}

static bson_t *with(bson_t *operators, const char *name, bson_value_t operand)
{
    hr_doc_put(operators, name, operand);
    return operators;
}

static bson_value_t real_value(double real)
{
    return (bson_value_t){.value_type = BSON_TYPE_DOUBLE, .value.v_double = real};
}

/* Arrays are left out, since no index can find them. */
static void add_types(leaf *self, hr_family family, bool others)
{
    bson_t types = BSON_INITIALIZER;
    uint32_t count = 0;
    for (size_t type = BSON_TYPE_DOUBLE; type < HR_COUNT(families); type++)
        if (type != BSON_TYPE_ARRAY && type != BSON_TYPE_NULL &&
            (families[type] != family) == others)
            append_item(&types, &count, hr_doc_int64((int64_t)type));
    if (others) {
        append_item(&types, &count, hr_doc_int64(-1)); /* MinKey */
        append_item(&types, &count, hr_doc_int64(BSON_TYPE_MAXKEY));
    }
    if (count)
        add(self, BCON_NEW("$type", BCON_ARRAY(&types)));
    bson_destroy(&types);
}

/* False if the server has no such values, or orders them otherwise. */
static bool find_bounds(bounds *out, const hr_value *literal, bool only_equality, unsigned facts)
{
    bson_value_t *low = &out->low;
    *out = (bounds){.exact = true};
    switch (hr_family_of(literal)) {
    case HR_FAMILY_BOOL:
        *low = (bson_value_t){.value_type = BSON_TYPE_BOOL, .value.v_bool = literal->integer};
        break;
    case HR_FAMILY_NUMBER:
        *low = hr_doc_int64(literal->integer);
        if (literal->kind == HR_VALUE_INT32 || literal->kind == HR_VALUE_INT64)
            break;
        double real = hr_nearest_double(literal);
        *out = (bounds){real_value(nextafter(real, -HUGE_VAL)),
                        real_value(nextafter(real, HUGE_VAL)), false};
        return !isnan(real);
    case HR_FAMILY_INSTANT: {
        int64_t unit = hr_power_of_ten[literal->scale - 3];
        *low = (bson_value_t){.value_type = BSON_TYPE_DATE_TIME,
                              .value.v_datetime = hr_floor_divide(literal->integer, unit)};
        out->exact = literal->integer % unit == 0;
        break;
    }
    case HR_FAMILY_OBJECT_ID:
        low->value_type = BSON_TYPE_OID;
        memcpy(low->value.v_oid.bytes, literal->raw, HR_OBJECT_ID_SIZE);
        break;
    case HR_FAMILY_STRING:
        *low = (bson_value_t){.value_type = BSON_TYPE_UTF8,
                              .value.v_utf8 = {.str = (char *)literal->bytes.data,
                                               .len = (uint32_t)literal->bytes.size}};
        out->high = *low;
        return only_equality || facts & HR_MATCH_BYTE_ORDER;
    case HR_FAMILY_UUID:
        *low = (bson_value_t){.value_type = BSON_TYPE_BINARY,
                              .value.v_binary = {.data = (uint8_t *)literal->bytes.data,
                                                 .data_len = (uint32_t)literal->bytes.size,
                                                 .subtype = BSON_SUBTYPE_UUID}};
        out->high = *low;
        return only_equality;
    default: return false;
    }
    out->high = *low;
    return true;
}

static void add_comparison(leaf *self, const hr_value *literal, unsigned accepts)
{
    hr_family family = hr_family_of(literal);
    bounds near;
    if (family == HR_FAMILY_NULL)
        return;
    if (!find_bounds(&near, literal, accepts == HR_EQUAL, self->facts)) {
        add_types(self, family == HR_FAMILY_UUID ? HR_FAMILY_BINARY : family, false);
        return;
    }
    bool closed = accepts & HR_EQUAL || !near.exact;
    if (accepts & HR_LESS)
        add(self, with(bson_new(), closed ? "$lte" : "$lt", near.high));
    if (accepts & HR_GREATER)
        add(self, with(bson_new(), closed ? "$gte" : "$gt", near.low));
    if (accepts == HR_EQUAL)
        add(self, near.exact ? with(bson_new(), "$eq", near.low)
                             : with(with(bson_new(), "$gte", near.low), "$lte", near.high));
    if (accepts & HR_UNORDERED && family == HR_FAMILY_NUMBER)
        add(self, with(bson_new(), "$eq", real_value((double)NAN)));
}

/* What $nin drops is in the list or is an array, and neither makes IN false. */
static void add_membership(leaf *self, const hr_filter *in, bool wanted)
{
    bson_t list = BSON_INITIALIZER;
    uint32_t listed = 0;
    unsigned whole = 0; /* the families that are kept whole */
    for (const hr_value *member = in->members; member < in->members + in->n_members; member++) {
        bounds near;
        hr_family family = hr_family_of(member);
        bool known = find_bounds(&near, member, wanted, self->facts);
        if (known && near.exact) {
            append_item(&list, &listed, near.low);
        } else if (wanted && known && self->count < MOST_RANGES) {
            add_comparison(self, member, HR_EQUAL);
        } else if (wanted && !(whole >> family & 1)) {
            add_types(self, family, false);
            whole |= 1u << family;
        }
    }
    add(self, BCON_NEW(wanted ? "$in" : "$nin", BCON_ARRAY(&list)));
    bson_destroy(&list);
}

/* Only the pattern's first run of plain characters is sent: a server can use an index for it, and
 * never has to backtrack. */
static void add_pattern(leaf *self, hr_bytes pattern)
{
    char regex[2 * LONGEST_PATTERN + 16] = "^";
    size_t at = 0;
    while (at < pattern.size && (pattern.data[at] == '%' || pattern.data[at] == '_'))
        at++;
    size_t size = at == 0;
    for (size_t end = at + LONGEST_PATTERN; at < pattern.size; at++) {
        uint8_t c = pattern.data[at];
        if (c == '%' || c == '_' || (at >= end && (c & 0xC0) != 0x80))
            break;
        if (c == '\\' && at + 1 < pattern.size)
            c = pattern.data[++at];
        if (!c)
            break;
        if (strchr("\\^$.|?*+()[]{}", c))
            regex[size++] = '\\';
        regex[size++] = (char)c;
    }
    regex[size] = 0;
    add(self, BCON_NEW("$regex", BCON_UTF8(regex)));
}

/* To us, all that lies behind an array is null. */
static void add_nulls(leaf *self, bool behind_arrays)
{
    add(self, BCON_NEW("$eq", BCON_NULL));
    for (const char *dot = self->path; behind_arrays && (dot = strchr(dot, '.')); dot++) {
        char *outer = bson_strndup(self->path, (size_t)(dot - self->path));
        append_query(&self->clauses, &self->count, hr_doc_wrap(outer, BCON_NEW("$type", "array")));
        bson_free(outer);
    }
}

static void add_unknowns(leaf *self, const hr_filter *literal)
{
    hr_family family = hr_family_of(&literal->value);
    add_nulls(self, !(self->facts & HR_MATCH_FLAT));
    add_types(self, family == HR_FAMILY_BINARY ? HR_FAMILY_NULL : family, true);
    if (!(self->facts & HR_MATCH_FLAT))
        add(self, BCON_NEW("$type", "array"));
}

/* Takes over the array `queries`. */
static bson_t *join(const char *how, bson_t *queries, uint32_t count)
{
    bson_t first;
    bson_t *query = count > 1 ? BCON_NEW(how, BCON_ARRAY(queries))
                    : hr_doc_child(queries, "0", &first)
                        ? bson_copy(&first)
                        : BCON_NEW("_id", "{", "$in", "[", "]", "}");
    bson_destroy(queries);
    return query;
}

char *hr_mongo_path(const hr_filter *column)
{
    hr_buf path = {0};
    bool plain = column->op == HR_FILTER_COLUMN && column->n_path <= DEEPEST_QUERY;
    for (size_t i = 0; plain && i < column->n_path; i++) {
        const char *name = column->path[i];
        plain = *name && *name != '$' && !strchr(name, '.');
        hr_buf_printf(&path, "%s%s", i ? "." : "", name);
    }
    const char *text = hr_buf_string(&path);
    char *copy = plain && !path.failed ? bson_strdup(text) : NULL;
    hr_buf_free(&path);
    return copy;
}

/* Whether the values that the server holds in this type's own family keep their value in it. */
static bool keeps_values(const hr_type *given)
{
    hr_family family = hr_family_of_type(given);
    if (family == HR_FAMILY_NUMBER)
        return given->kind == HR_KIND_INT || given->kind == HR_KIND_UINT ||
               (given->kind == HR_KIND_FLOAT && given->width == 8);
    return family == HR_FAMILY_BOOL || family == HR_FAMILY_STRING ||
           family == HR_FAMILY_OBJECT_ID || family == HR_FAMILY_INSTANT;
}

static bson_t *match_values(const hr_filter *node, bool wanted, bool or_unknown, unsigned facts)
{
    const hr_type *given = node->args[0]->given;
    const hr_filter *literal = node->args[node->n_args - 1];
    bool compares = node->op == HR_FILTER_COMPARE;
    /* A schema may turn any value into null. */
    if ((given && (!keeps_values(given) || (node->op == HR_FILTER_IS_NULL && wanted))) ||
        (compares && literal->op != HR_FILTER_LITERAL) ||
        (or_unknown && (!compares || literal->value.kind == HR_VALUE_NULL)))
        return NULL;
    char *path = hr_mongo_path(node->args[0]);
    if (!path)
        return NULL;
    leaf self = {.path = path, .facts = facts, .clauses = BSON_INITIALIZER};
    if (compares) {
        unsigned accepts = wanted ? node->accepts : HR_ANY_OUTCOME & ~node->accepts;
        add_comparison(&self, &literal->value, accepts);
        add_comparison(&self, &literal->spelled, accepts);
    } else if (node->op == HR_FILTER_IN) {
        add_membership(&self, node, wanted);
    } else if (node->op == HR_FILTER_LIKE && wanted) {
        add_pattern(&self, literal->value.bytes);
    } else if (node->op == HR_FILTER_LIKE) {
        add_types(&self, HR_FAMILY_STRING, false);
    } else if (wanted) {
        add_nulls(&self, true);
    } else {
        add(&self, BCON_NEW("$exists", BCON_BOOL(true)));
    }
    if (or_unknown)
        add_unknowns(&self, literal);
    /* A schema converts values of other kinds, or reports them. */
    if (given)
        add_types(&self, hr_family_of_type(given), true);
    bson_free(path);
    return join("$or", &self.clauses, self.count);
}

static bson_t *match(const hr_filter *node, bool wanted, unsigned facts, int depth)
{
    if (node->op >= HR_FILTER_COMPARE)
        return match_values(node, wanted, false, facts);
    if (node->op == HR_FILTER_NOT || (node->op == HR_FILTER_IS_NOT_TRUE && !wanted))
        return match(node->args[0], !wanted, facts, depth);
    if (node->op == HR_FILTER_IS_NOT_TRUE)
        return node->args[0]->op == HR_FILTER_COMPARE
                   ? match_values(node->args[0], false, true, facts)
                   : NULL;
    bool all = wanted == (node->op == HR_FILTER_AND);
    bson_t queries = BSON_INITIALIZER;
    uint32_t count = 0;
    for (size_t i = 0; i < node->n_args && depth < DEEPEST_QUERY; i++) {
        bson_t *query = match(node->args[i], wanted, facts, depth + 1);
        if (query && query->len + queries.len < LARGEST_QUERY) {
            append_query(&queries, &count, query);
            continue;
        }
        bson_destroy(query);
        if (!all) {
            count = 0;
            break;
        }
    }
    if (count)
        return join(all ? "$and" : "$or", &queries, count);
    bson_destroy(&queries);
    return NULL;
}

void hr_mongo_add_match(bson_t *stages, const hr_filter *filter, unsigned facts)
{
    bson_t *query = filter ? match(filter, true, facts, 0) : NULL;
    if (query && query->len <= LARGEST_QUERY)
        hr_doc_push(stages, BCON_NEW("$match", BCON_DOCUMENT(query)));
    bson_destroy(query);
}

char *hr_mongo_open_path(const hr_filter *filter)
{
    if (filter->op == HR_FILTER_AND)
        return hr_mongo_open_path(filter->args[filter->n_args - 1]);
    return filter->op == HR_FILTER_IS_NOT_TRUE && filter->args[0]->op == HR_FILTER_COMPARE
               ? hr_mongo_path(filter->args[0]->args[0])
               : NULL;
}
