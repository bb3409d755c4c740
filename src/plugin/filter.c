/* Builds a filter from its JSON tree, into which SQL text and pyarrow expressions turn first. */
#include "plugin/filter.h"

#include "base/json.h"
#include "base/text.h"
#include "codec/arrow.h"

#define UUID_SIZE 16
#define ANY_NUMBER SIZE_MAX

typedef enum role { VALUE, CONDITION, EITHER } role;

typedef hr_status finish_fn(hr_filter *node, const char *name, hr_error *err);

typedef struct operation {
    const char *name;
    hr_filter_op op;
    size_t fewest, most;
    finish_fn *finish;
    unsigned accepts;
    hr_arithmetic arithmetic;
} operation;

static hr_status build(hr_filter **out, const json_t *json, role wanted, int depth, hr_error *err);

void hr_filter_free(hr_filter *filter)
{
    if (!filter)
        return;
    for (size_t i = 0; i < filter->n_args; i++)
        hr_filter_free(filter->args[i]);
    for (size_t i = 0; i < filter->n_path; i++)
        free(filter->path[i]);
    free((void *)filter->args);
    free((void *)filter->path);
    free(filter->members);
    hr_ordinals_clear(&filter->strings);
    hr_ordinals_clear(&filter->integers);
    hr_ordinals_clear(&filter->reals);
    hr_buf_free(&filter->bytes);
    free(filter);
}

static hr_status read_column(hr_filter *node, const json_t *path, hr_error *err)
{
    node->op = HR_FILTER_COLUMN;
    size_t count = json_is_array(path) ? json_array_size(path) : 1;
    for (size_t i = 0; i < count || !i; i++) {
        const char *name = json_string_value(json_is_array(path) ? json_array_get(path, i) : path);
        if (!name)
            return hr_fail(err, HR_USAGE, "a filter's column must be a name, or a list of names");
        char **part = HR_PUSH(node->path, node->n_path);
        if (!part || !(*part = strdup(name)))
            return hr_no_memory(err);
    }
    return HR_OK;
}

static bool read_uuid(uint8_t *out, hr_bytes text)
{
    static const size_t groups[] = {4, 2, 2, 2, 6};
    if (text.size != (size_t)2 * UUID_SIZE + HR_COUNT(groups) - 1)
        return false;
    for (size_t i = 0; i < HR_COUNT(groups); out += groups[i], text.data += 2 * groups[i++])
        if ((i && *text.data++ != '-') ||
            !hr_hex_decode(out, groups[i], (hr_bytes){text.data, 2 * groups[i]}))
            return false;
    return true;
}

static void read_spelling(hr_value *out, hr_bytes text)
{
    *out = (hr_value){.subtype = HR_UUID_SUBTYPE, .bytes = {out->raw, UUID_SIZE}};
    out->kind = hr_hex_decode(out->raw, HR_OBJECT_ID_SIZE, text)       ? HR_VALUE_OBJECT_ID
                : read_uuid(out->raw, text)                            ? HR_VALUE_BINARY
                : hr_parse_timestamp(text, &out->integer, &out->scale) ? HR_VALUE_TIMESTAMP
                : hr_parse_time(text, &out->integer, &out->scale)      ? HR_VALUE_TIME
                : hr_parse_duration(text, &out->integer, &out->scale)  ? HR_VALUE_DURATION
                                                                       : HR_VALUE_NULL;
}

static hr_status read_literal(hr_filter *node, const json_t *json, hr_error *err)
{
    node->op = HR_FILTER_LITERAL;
    hr_value *value = &node->value;
    hr_finder finder = {0};
    hr_buf text = {0};
    hr_status rc = hr_json_dump(&text, json, err);
    *value = (hr_value){.kind = HR_VALUE_JSON, .bytes = hr_buf_bytes(&text)};
    if (rc == HR_OK)
        rc = hr_find(&finder, value, NULL, 0, err);
    if (rc == HR_OK && hr_family_of(value) == HR_FAMILY_OTHER)
        rc = hr_fail(err, HR_USAGE, "a filter cannot compare with %.200s", hr_buf_string(&text));
    char digits[HR_NUMBER_SIZE];
    if (json_is_real(json))
        hr_buf_put(&node->bytes, digits, hr_print_double(digits, value->real));
    else if (value->kind == HR_VALUE_STRING || value->kind == HR_VALUE_BINARY)
        hr_buf_put(&node->bytes, value->bytes.data, value->bytes.size);
    value->bytes.data = (const uint8_t *)hr_buf_string(&node->bytes);
    value->bytes.size = node->bytes.size;
    if (value->kind == HR_VALUE_STRING)
        read_spelling(&node->spelled, value->bytes);
    hr_finder_free(&finder);
    hr_buf_free(&text);
    return rc == HR_OK ? hr_buf_status(&node->bytes, err) : rc;
}

static hr_status put_literal_last(hr_filter *node, const char *name, hr_error *err)
{
    (void)name, (void)err;
    hr_filter *first = node->args[0];
    if (first->op != HR_FILTER_LITERAL)
        return HR_OK;
    node->args[0] = node->args[1];
    node->args[1] = first;
    if (!(node->accepts & HR_LESS) != !(node->accepts & HR_GREATER))
        node->accepts ^= HR_LESS | HR_GREATER;
    return HR_OK;
}

int hr_order_members(const void *a, const void *b)
{
    int families = (int)hr_family_of(a) - (int)hr_family_of(b);
    unsigned outcome = families ? 0 : hr_compare(a, b);
    return families ? families : outcome == HR_LESS ? -1 : outcome != HR_EQUAL;
}

static hr_status sort_members(hr_filter *node, const char *name, hr_error *err)
{
    (void)name;
    if (!(node->members = calloc(node->n_args, 2 * sizeof *node->members)))
        return hr_no_memory(err);
    node->families = ~0u;
    for (size_t i = 1; i < node->n_args; i++) {
        const hr_filter *item = node->args[i];
        if (item->op != HR_FILTER_LITERAL)
            return hr_fail(err, HR_USAGE, "IN takes a list of literals; compare columns with OR");
        unsigned families = 0;
        for (hr_family family = 0; family < HR_FAMILY_OTHER; family++) {
            const hr_value *member = hr_literal_for(item, family);
            families |= member ? 1u << family : 0;
            if (member && hr_compare(member, member) == HR_EQUAL)
                node->members[node->n_members++] = *member;
        }
        node->families &= families;
    }
    qsort(node->members, node->n_members, sizeof *node->members, hr_order_members);
    return hr_index_members(node, err);
}

static hr_status make_pattern(hr_filter *node, const char *name, hr_error *err)
{
    hr_filter *literal = node->args[1];
    if (literal->op != HR_FILTER_LITERAL || literal->value.kind != HR_VALUE_STRING)
        return hr_fail(err, HR_USAGE, "in a filter, \"%s\" takes a string as its pattern", name);
    if (strcmp(name, "like") == 0)
        return HR_OK;
    hr_buf pattern = {0};
    hr_buf_text(&pattern, strcmp(name, "starts_with") == 0 ? "" : "%");
    for (size_t i = 0; i < literal->bytes.size; i++) {
        hr_buf_text(&pattern, strchr("%_\\", literal->bytes.data[i]) ? "\\" : "");
        hr_buf_byte(&pattern, literal->bytes.data[i]);
    }
    hr_buf_text(&pattern, strcmp(name, "ends_with") == 0 ? "" : "%");
    hr_buf_free(&literal->bytes);
    literal->bytes = pattern;
    literal->value.bytes = hr_buf_bytes(&pattern);
    return hr_buf_status(&pattern, err);
}

#define COMPARISON(name, outcomes) {name, HR_FILTER_COMPARE, 2, 2, put_literal_last, outcomes, 0}
#define ARITHMETIC(name, arithmetic) {name, HR_FILTER_CALCULATE, 2, 2, NULL, 0, arithmetic}
#define PATTERN(name) {name, HR_FILTER_LIKE, 2, 2, make_pattern, 0, 0}
#define LOGIC(name, op, most) {name, op, 1, most, NULL, 0, 0}

static const operation operations[] = {
    LOGIC("and", HR_FILTER_AND, ANY_NUMBER),
    LOGIC("or", HR_FILTER_OR, ANY_NUMBER),
    LOGIC("not", HR_FILTER_NOT, 1),
    LOGIC("is_not_true", HR_FILTER_IS_NOT_TRUE, 1),
    LOGIC("is_null", HR_FILTER_IS_NULL, 1),
    {.name = "in", .op = HR_FILTER_IN, .fewest = 1, .most = ANY_NUMBER, .finish = sort_members},
    COMPARISON("=", HR_EQUAL),
    COMPARISON("!=", HR_ANY_OUTCOME & ~HR_EQUAL),
    COMPARISON("<", HR_LESS),
    COMPARISON("<=", HR_LESS | HR_EQUAL),
    COMPARISON(">", HR_GREATER),
    COMPARISON(">=", HR_GREATER | HR_EQUAL),
    PATTERN("like"),
    PATTERN("starts_with"),
    PATTERN("ends_with"),
    PATTERN("contains"),
    ARITHMETIC("+", HR_ADD),
    ARITHMETIC("-", HR_SUBTRACT),
    ARITHMETIC("*", HR_MULTIPLY),
    ARITHMETIC("/", HR_DIVIDE),
    ARITHMETIC("//", HR_FLOOR_DIVIDE),
    ARITHMETIC("%", HR_REMAINDER),
};

static hr_status read_operation(hr_filter *node, const char *name, const json_t *args, int depth,
                                hr_error *err)
{
    const operation *found = operations;
    while (strcmp(found->name, name) != 0)
        if (++found == operations + HR_COUNT(operations))
            return hr_fail(err, HR_USAGE, "a filter has no function \"%.100s\"", name);
    size_t count = json_array_size(args);
    if (count < found->fewest || count > found->most)
        return hr_fail(err, HR_USAGE, "in a filter, \"%s\" cannot take %zu arguments", name, count);
    *node =
        (hr_filter){.op = found->op, .accepts = found->accepts, .arithmetic = found->arithmetic};
    for (size_t i = 0; i < count; i++) {
        hr_filter **arg = HR_PUSH(node->args, node->n_args);
        HR_TRY(arg ? build(arg, json_array_get(args, i),
                           node->op < HR_FILTER_COMPARE ? CONDITION : VALUE, depth, err)
                   : hr_no_memory(err));
    }
    return found->finish ? found->finish(node, name, err) : HR_OK;
}

/* As pyarrow and Ray Data have it, a null is in the list or is not, and never unknown. */
static json_t *expand_is_in(const json_t *args)
{
    json_t *tested = json_array_get(args, 0), *values = json_array();
    bool has_null = false;
    for (size_t i = 0; i < json_array_size(args); i++) {
        if (i && json_is_null(json_object_get(json_array_get(args, i), "value")))
            has_null = true;
        else if (json_array_append(values, json_array_get(args, i)) != 0)
            return json_decref(values), NULL;
    }
    return json_pack("{s:s, s:[{s:s, s:o}, {s:s, s:[O]}]}", "op", has_null ? "or" : "and", "args",
                     "op", "in", "args", values, "op", has_null ? "is_null" : "is_not_null", "args",
                     tested);
}

static hr_status expand_arrow(json_t **out, const json_t *serialized, hr_error *err)
{
    const hr_arrow *arrow;
    hr_buf bytes = {0};
    char *tree = NULL;
    hr_status rc = hr_json_to_bytes(&bytes, serialized, err);
    if (rc == HR_OK && (rc = hr_arrow_load(&arrow, err)) == HR_OK &&
        arrow->translate_expression(&tree, hr_buf_bytes(&bytes), err) != HR_OK)
        rc = hr_fail(err, HR_USAGE, "the pyarrow expression: %s", err->message);
    if (rc == HR_OK)
        rc = hr_json_load(out, hr_text_bytes(tree), "the pyarrow expression", err);
    free(tree);
    hr_buf_free(&bytes);
    return rc;
}

/* Sets *out if `json` is short for another tree. */
static hr_status expand(json_t **out, const json_t *json, hr_error *err)
{
    const char *name = hr_json_text(json, "op");
    json_t *args = json_object_get(json, "args"), *first = json_array_get(args, 0);
    if (json_object_get(json, "arrow"))
        return expand_arrow(out, json_object_get(json, "arrow"), err);
    if (!name || !first)
        return HR_OK;
    if (strcmp(name, "is_in") == 0)
        *out = expand_is_in(args);
    else if (strcmp(name, "is_not_null") == 0)
        *out =
            json_pack("{s:s, s:[{s:s, s:O}]}", "op", "not", "args", "op", "is_null", "args", args);
    else if (strcmp(name, "between") == 0 && json_array_size(args) == 3)
        *out = json_pack("{s:s, s:[{s:s, s:[OO]}, {s:s, s:[OO]}]}", "op", "and", "args", "op",
                         ">=", "args", first, json_array_get(args, 1), "op", "<=", "args", first,
                         json_array_get(args, 2));
    else
        return HR_OK;
    return *out ? HR_OK : hr_no_memory(err);
}

static hr_status read_node(hr_filter *node, const json_t *json, int depth, hr_error *err)
{
    if (json_object_get(json, "column"))
        return read_column(node, json_object_get(json, "column"), err);
    if (json_object_get(json, "value"))
        return read_literal(node, json_object_get(json, "value"), err);
    if (hr_json_text(json, "op"))
        return read_operation(node, hr_json_text(json, "op"), json_object_get(json, "args"), depth,
                              err);
    return hr_fail(err, HR_USAGE,
                   "each part of a filter must be an object with \"column\", \"value\" or \"op\"");
}

/* A value that stands for a condition is compared with TRUE. */
static hr_status make_condition(hr_filter **node, hr_error *err)
{
    hr_filter *test = malloc(sizeof *test), **args = (hr_filter **)calloc(2, sizeof *args);
    if (!test || !args) {
        free(test);
        free((void *)args);
        return hr_no_memory(err);
    }
    *test = (hr_filter){.op = HR_FILTER_COMPARE, .accepts = HR_EQUAL, .args = args, .n_args = 2};
    args[0] = *node;
    *node = test;
    return hr_literal_new(&args[1], json_true(), err);
}

/* *out must be freed also on failure. */
static hr_status build(hr_filter **out, const json_t *json, role wanted, int depth, hr_error *err)
{
    if (depth > HR_DEEPEST_FILTER)
        return hr_fail(err, HR_USAGE, "the filter is nested over %d levels deep; simplify it",
                       HR_DEEPEST_FILTER);
    json_t *expanded = NULL;
    HR_TRY(expand(&expanded, json, err));
    if (expanded) {
        hr_status rc = build(out, expanded, wanted, depth, err);
        json_decref(expanded);
        return rc;
    }
    if (!(*out = calloc(1, sizeof **out)))
        return hr_no_memory(err);
    HR_TRY(read_node(*out, json, depth + 1, err));
    if ((*out)->op >= HR_FILTER_COLUMN)
        return wanted == CONDITION ? make_condition(out, err) : HR_OK;
    return wanted != VALUE
               ? HR_OK
               : hr_fail(err, HR_USAGE,
                         "an expression uses a condition as a value; join conditions with AND, "
                         "OR and NOT");
}

static hr_status build_whole(hr_filter **out, const json_t *tree, role wanted, hr_error *err)
{
    *out = NULL;
    hr_status rc = tree ? build(out, tree, wanted, 0, err) : hr_no_memory(err);
    if (rc != HR_OK) {
        hr_filter_free(*out);
        *out = NULL;
    }
    return rc;
}

static hr_status build_given(hr_filter **out, const json_t *given, role wanted, hr_error *err)
{
    json_t *parsed = NULL;
    *out = NULL;
    if (json_is_string(given))
        HR_TRY(hr_expression_parse(&parsed, json_string_value(given),
                                   wanted == CONDITION ? "filter" : "expression", err));
    hr_status rc = build_whole(out, parsed ? parsed : given, wanted, err);
    json_decref(parsed);
    return rc;
}

hr_status hr_filter_new(hr_filter **out, const json_t *where, hr_error *err)
{
    return build_given(out, where, CONDITION, err);
}

hr_status hr_expression_new(hr_filter **out, const json_t *expression, hr_error *err)
{
    return build_given(out, expression, EITHER, err);
}

hr_status hr_operand_new(hr_filter **out, const json_t *tree, hr_error *err)
{
    return build_whole(out, tree, VALUE, err);
}

hr_status hr_literal_new(hr_filter **out, json_t *value, hr_error *err)
{
    json_t *tree = json_pack("{s:O}", "value", value);
    hr_status rc = hr_operand_new(out, tree, err);
    json_decref(tree);
    return rc;
}

hr_status hr_filter_list_columns(const hr_filter *filter, json_t *names, hr_error *err)
{
    for (size_t i = 0; i < filter->n_args; i++)
        HR_TRY(hr_filter_list_columns(filter->args[i], names, err));
    return filter->n_path && json_object_set_new(names, filter->path[0], json_true()) != 0
               ? hr_no_memory(err)
               : HR_OK;
}
