/* Adds or replaces columns. Every expression sees the rows as they came in. */
#include "transform/transform.h"

#include "plugin/options.h"
#include "transform/assemble.h"
#include "transform/compute.h"

typedef struct formula {
    const char *name;
    hr_filter *expression;
    hr_type *typed; /* a schema whose one field is the type of a lone literal; or NULL */
} formula;

typedef struct formulas {
    formula *items;
    size_t count;
} formulas;

typedef struct computer {
    const formulas *formulas;
    hr_arena arena;
} computer;

static void destroy_formulas(void *state)
{
    formulas *self = state;
    for (size_t i = 0; i < self->count; i++) {
        hr_filter_free(self->items[i].expression);
        hr_type_free(self->items[i].typed);
    }
    free(self->items);
    free(self);
}

static hr_status read_formula(formulas *self, const char *name, const json_t *given, hr_error *err)
{
    formula *added = HR_PUSH(self->items, self->count);
    if (!added)
        return hr_no_memory(err);
    added->name = name;
    HR_TRY(hr_expression_new(&added->expression, given, err));
    if (!hr_json_text(given, "type") || added->expression->op != HR_FILTER_LITERAL)
        return HR_OK;
    char *field = hr_format("value: %s", hr_json_text(given, "type"));
    hr_status rc = field ? hr_type_parse(&added->typed, field, err) : hr_no_memory(err);
    free(field);
    return rc;
}

static hr_status create_formulas(void **out, hr_context *context, const hr_options *options,
                                 void *user, hr_error *err)
{
    (void)context, (void)user;
    json_t *columns = (json_t *)hr_option_json(options, "columns");
    if (!json_is_object(columns))
        return hr_fail(err, HR_USAGE, "with_columns takes an object of names and expressions");
    formulas *self = calloc(1, sizeof *self);
    if (!self)
        return hr_no_memory(err);
    for (void *at = json_object_iter(columns); at; at = json_object_iter_next(columns, at)) {
        const char *name = json_object_iter_key(at);
        if (read_formula(self, name, json_object_iter_value(at), err) != HR_OK) {
            destroy_formulas(self);
            return hr_error_at(err, "the new column \"%.200s\"", name);
        }
    }
    *out = self;
    return HR_OK;
}

static hr_status open_computer(void *self, hr_step *step, void **state, hr_error *err)
{
    (void)step;
    computer *opened = *state = malloc(sizeof *opened);
    if (!opened)
        return hr_no_memory(err);
    *opened = (computer){.formulas = self};
    return HR_OK;
}

static void close_computer(void *state)
{
    hr_arena_free(&((computer *)state)->arena);
    free(state);
}

static hr_status add_computed(computer *self, const formula *wanted, const hr_batch *in,
                              hr_assembly *columns, hr_error *err)
{
    /* With no columns there were no documents, which might have had any field. */
    hr_status rc = in->type->n_children
                       ? hr_expression_check(wanted->expression, in->type, "expression", err)
                       : HR_OK;
    hr_batch *column = NULL;
    if (rc == HR_OK)
        rc = hr_compute(&column, wanted->expression,
                        wanted->typed ? wanted->typed->children[0] : NULL, in, &self->arena, err);
    if (rc != HR_OK)
        return hr_error_at(err, "the new column \"%.200s\"", wanted->name);
    hr_assembly_add(columns, column, 0, wanted->name);
    hr_batch_free(column);
    return HR_OK;
}

static const formula *formula_for(const formulas *all, const char *name)
{
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].name, name) == 0)
            return &all->items[i];
    return NULL;
}

static hr_status apply_formulas(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    computer *self = state;
    const formulas *all = self->formulas;
    hr_assembly columns = {0};
    hr_status rc = HR_OK;
    for (size_t i = 0; rc == HR_OK && i < in->type->n_children; i++) {
        const formula *replacement = formula_for(all, in->type->children[i]->name);
        if (replacement)
            rc = add_computed(self, replacement, in, &columns, err);
        else
            hr_assembly_add(&columns, in, i, NULL);
    }
    for (size_t i = 0; rc == HR_OK && i < all->count; i++)
        if (hr_type_find(in->type, all->items[i].name, 0) < 0)
            rc = add_computed(self, &all->items[i], in, &columns, err);
    hr_batch *out;
    HR_TRY(hr_assembly_finish(&columns, rc, hr_batch_rows(in), in->type->facts, &out, err));
    return hr_step_emit(step, out, err);
}

const hr_transform_ops hr_with_columns_transform = {
    .version = HR_PLUGIN_VERSION,
    .name = "with_columns",
    .options = (const hr_option[]){{.name = "columns",
                                    .kind = HR_OPTION_JSON,
                                    .required = true,
                                    .help = "for each name an expression, as SQL text or a tree"},
                                   {0}},
    .create = create_formulas,
    .destroy = destroy_formulas,
    .open = open_computer,
    .apply = apply_formulas,
    .close = close_computer,
};
