#include "codec/conform.h"

#include "codec/encode.h"
#include "codec/fit.h"

typedef struct copier {
    hr_writer json;
    int64_t *nulled;
    hr_error *err;
} copier;

static hr_status copy_value(copier *copy, hr_builder *builder, uint32_t slot,
                            const hr_value *value);

static hr_status copy_fields(copier *copy, hr_builder *builder, uint32_t slot,
                             const hr_value *value)
{
    builder->length++;
    bool entry = builder->parent && builder->parent->type->kind == HR_KIND_MAP;
    for (size_t i = 0; i < value->type->n_children; i++) {
        const hr_type *field = value->type->children[i];
        hr_builder *child =
            entry ? builder->children[i] : hr_builder_find(builder, hr_text_bytes(field->name));
        hr_value member;
        hr_value_at(&member, field, value->array->children[i], value->first);
        if (child)
            HR_TRY(copy_value(copy, child, slot, &member));
    }
    return HR_OK;
}

static hr_status copy_items(copier *copy, hr_builder *builder, const hr_value *value)
{
    if (value->count > INT32_MAX - (int64_t)builder->items)
        return hr_no_memory(copy->err);
    for (int64_t i = 0; i < value->count; i++) {
        hr_value item;
        hr_value_at(&item, value->type->children[0], value->array->children[0], value->first + i);
        HR_TRY(copy_value(copy, builder->children[0], builder->items + (uint32_t)i, &item));
    }
    hr_builder_end_list(builder, builder->items + (uint32_t)value->count);
    return HR_OK;
}

static bool takes_items(const hr_type *type, const hr_value *value)
{
    if (value->kind == HR_VALUE_MAP)
        return type->kind == HR_KIND_MAP;
    return value->kind == HR_VALUE_LIST && type->kind == HR_KIND_LIST &&
           (type->layout != HR_LAYOUT_FIXED || type->width == value->count);
}

static hr_status copy_value(copier *copy, hr_builder *builder, uint32_t slot, const hr_value *value)
{
    if (value->kind == HR_VALUE_NULL)
        return HR_OK;
    if (!hr_builder_at(builder, slot) && !hr_builder_seek(builder, slot, 1))
        return hr_no_memory(copy->err);
    bool stored = true;
    if (value->kind == HR_VALUE_STRUCT && builder->type->kind == HR_KIND_STRUCT)
        HR_TRY(copy_fields(copy, builder, slot, value));
    else if (takes_items(builder->type, value))
        HR_TRY(copy_items(copy, builder, value));
    else
        HR_TRY(hr_fit(builder, value, &copy->json, &stored, copy->err));
    if (!stored && !copy->nulled)
        return hr_misfit(builder, value, copy->err);
    if (!stored)
        ++*copy->nulled;
    hr_builder *empty = stored && builder->has_required ? hr_null_in_required(builder) : NULL;
    return empty ? hr_misfit(empty, &(hr_value){0}, copy->err) : HR_OK;
}

static hr_status check_buildable(const hr_builder *builder, const hr_type *type, hr_error *err)
{
    hr_type *built = hr_builder_type(builder);
    bool same = built && hr_type_equal(built, type);
    hr_type_free(built);
    if (same)
        return HR_OK;
    return hr_fail(err, HR_USAGE,
                   "field \"%s\" cannot be converted to a dictionary, view or union type; "
                   "give it a plain type in the schema",
                   type->name);
}

static hr_status rebuild(struct ArrowArray *out, const hr_type *from,
                         const struct ArrowArray *array, const hr_type *to, hr_error *err)
{
    hr_builder *builder = array->length <= INT32_MAX ? hr_builder_new(to) : NULL;
    copier copy = {.err = err};
    hr_status rc = builder ? check_buildable(builder, to, err) : hr_no_memory(err);
    for (int64_t i = 0; rc == HR_OK && i < array->length; i++) {
        hr_value value;
        hr_value_at(&value, from, array, i);
        rc = copy_value(&copy, builder, (uint32_t)i, &value);
    }
    if (rc == HR_OK)
        rc = hr_builder_finish(builder, (uint32_t)array->length, NULL, out, err);
    hr_writer_free(&copy.json);
    hr_builder_free(builder);
    return rc;
}

static hr_status built(bool whole, hr_error *err)
{
    return whole ? HR_OK : hr_no_memory(err);
}

/* Text or bytes in any layout, as Polars and Delta write them, to the one with short offsets. */
static hr_status lay_end_to_end(struct ArrowArray *out, const hr_type *from,
                                const struct ArrowArray *array, hr_error *err)
{
    const uint8_t *valid = array->null_count ? array->buffers[0] : NULL;
    size_t count = (size_t)array->length, size = 0;
    for (int64_t slot = array->offset; slot < array->offset + array->length; slot++)
        size += !valid || hr_bit(valid, slot) ? hr_bytes_at(from, array, slot).size : 0;
    if (size > INT32_MAX)
        return hr_fail(err, HR_DATA, "field \"%s\" has over 2 GB in one batch; use smaller batches",
                       from->name);
    size_t bit_bytes = valid ? HR_ALIGN(count / 8 + 1) : 0, end_bytes = HR_ALIGN((count + 1) * 4);
    hr_shared *owner = NULL;
    uint8_t *bits = hr_arena_take(NULL, bit_bytes + end_bytes + size, &owner);
    bool made = bits && hr_array_new(out, 3, 0, owner);
    hr_shared_drop(owner);
    HR_TRY(built(made, err));
    int32_t *ends = (int32_t *)(bits + bit_bytes), end = ends[0] = 0;
    uint8_t *bytes = bits + bit_bytes + end_bytes;
    memset(bits, 0, bit_bytes);
    for (size_t row = 0; row < count; ends[++row] = end) {
        int64_t slot = array->offset + (int64_t)row;
        if (valid && !hr_bit(valid, slot)) {
            out->null_count++;
            continue;
        }
        if (valid)
            bits[row / 8] |= (uint8_t)(1u << row % 8);
        hr_bytes value = hr_bytes_at(from, array, slot);
        hr_copy(bytes + end, value.data, value.size);
        end += (int32_t)value.size;
    }
    out->length = array->length;
    out->buffers[0] = valid ? bits : NULL;
    out->buffers[1] = ends;
    out->buffers[2] = bytes;
    return HR_OK;
}

static hr_status conform_array(struct ArrowArray *out, const hr_type *from,
                               const struct ArrowArray *array, const hr_type *to, hr_shared *owner,
                               hr_error *err);

static hr_status conform_children(struct ArrowArray *out, const hr_type *from,
                                  const struct ArrowArray *array, const hr_type *to,
                                  hr_shared *owner, hr_error *err)
{
    HR_TRY(built(hr_array_share_node(out, array, to->n_children, owner), err));
    ptrdiff_t at = -1;
    for (size_t i = 0; i < to->n_children; i++) {
        const hr_type *child = to->children[i];
        at = to->kind == HR_KIND_STRUCT ? hr_type_find(from, child->name, (size_t)(at + 1)) : 0;
        bool may_be_null = at < 0 || (from->children[at]->flags & ARROW_FLAG_NULLABLE &&
                                      array->children[at]->null_count);
        if (may_be_null && array->length && !(child->flags & ARROW_FLAG_NULLABLE))
            return hr_fail(err, HR_DATA, "field \"%s\" may not be null", child->name);
        HR_TRY(at < 0 ? built(hr_array_of_nulls(out->children[i], child,
                                                array->offset + array->length),
                              err)
                      : conform_array(out->children[i], from->children[at], array->children[at],
                                      child, owner, err));
    }
    return HR_OK;
}

static hr_status conform_array(struct ArrowArray *out, const hr_type *from,
                               const struct ArrowArray *array, const hr_type *to, hr_shared *owner,
                               hr_error *err)
{
    bool same_format = from->kind == to->kind && strcmp(from->format, to->format) == 0;
    bool same_values = same_format && !to->n_children && to->kind != HR_KIND_STRUCT &&
                       from->marker == to->marker && from->subtype == to->subtype;
    if (same_values || hr_type_equal(from, to))
        return built(hr_array_share(out, array, owner), err);
    if (from->kind == HR_KIND_NULL)
        return built(hr_array_of_nulls(out, to, array->length), err);
    if (same_format && (to->kind == HR_KIND_STRUCT || to->kind == HR_KIND_LIST))
        return conform_children(out, from, array, to, owner, err);
    if (from->kind == to->kind && !from->marker && !to->marker &&
        (strcmp(to->format, "u") == 0 || strcmp(to->format, "z") == 0))
        return lay_end_to_end(out, from, array, err);
    return rebuild(out, from, array, to, err);
}

static hr_status copy_rows(hr_batch **out, const hr_batch *batch, const hr_type *type,
                           hr_misfit_fn *on_misfit, void *user, int64_t *nulled, hr_error *err)
{
    hr_builder *root = batch->array.length <= INT32_MAX ? hr_builder_new(type) : NULL;
    copier copy = {.nulled = nulled, .err = err};
    hr_status rc = root ? check_buildable(root, type, err) : hr_no_memory(err);
    bool documents = hr_type_is_documents(type);
    uint32_t kept = 0;
    for (int64_t row = 0; rc == HR_OK && row < batch->array.length; row++) {
        hr_value value;
        hr_row_value(&value, batch, row);
        rc = built(hr_builder_seek(root, kept, 1), err);
        if (rc == HR_OK)
            rc = copy_value(&copy, documents ? root->children[0] : root, kept, &value);
        if (rc == HR_OK) {
            root->length = ++kept;
        } else if (rc == HR_DATA && on_misfit) {
            hr_builder_truncate(root, kept);
            rc = on_misfit(user, row, err);
        }
    }
    struct ArrowArray array;
    if (rc == HR_OK)
        rc = hr_builder_finish(root, kept, NULL, &array, err);
    hr_writer_free(&copy.json);
    hr_builder_free(root);
    return rc == HR_OK ? hr_batch_new(out, type, &array, err) : rc;
}

hr_status hr_conform_rows(hr_batch **out, const hr_batch *batch, const hr_type *type,
                          hr_misfit_fn *on_misfit, void *user, int64_t *nulled, hr_error *err)
{
    *out = NULL;
    if (batch->type == type) {
        *out = hr_batch_hold(batch);
        return HR_OK;
    }
    hr_status rc = HR_DATA;
    struct ArrowArray array = {0};
    if (!hr_type_is_documents(type) || hr_type_equal(batch->type, type))
        rc = conform_array(&array, batch->type, &batch->array, type, (hr_shared *)&batch->shared,
                           err);
    if (rc == HR_OK)
        return hr_batch_new(out, type, &array, err);
    hr_array_release(&array);
    /* Whole columns also hold what lies under nulls and outside slices, so only rows can tell. */
    return rc == HR_DATA ? copy_rows(out, batch, type, on_misfit, user, nulled, err) : rc;
}

hr_status hr_conform(hr_batch **out, const hr_batch *batch, const hr_type *type, hr_error *err)
{
    return hr_conform_rows(out, batch, type, NULL, NULL, NULL, err);
}

hr_status hr_conform_in_place(hr_batch **batch, const hr_type *type, hr_error *err)
{
    hr_batch *conformed;
    HR_TRY(hr_conform(&conformed, *batch, type, err));
    hr_batch_free(*batch);
    *batch = conformed;
    return HR_OK;
}
