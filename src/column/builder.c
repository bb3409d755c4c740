#include "column/builder.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "column/lattice.h"

static hr_shortcut shortcut_for(const hr_type *type)
{
    switch (type->kind) {
    case HR_KIND_BOOL: return HR_SHORTCUT_BOOL;
    case HR_KIND_INT:
        return type->width == 8   ? HR_SHORTCUT_INT64
               : type->width == 4 ? HR_SHORTCUT_INT32
                                  : HR_SHORTCUT_NONE;
    case HR_KIND_FLOAT: return type->width == 8 ? HR_SHORTCUT_DOUBLE : HR_SHORTCUT_NONE;
    case HR_KIND_TIMESTAMP: return type->scale == 3 ? HR_SHORTCUT_MILLISECONDS : HR_SHORTCUT_NONE;
    case HR_KIND_STRING:
        return type->marker == HR_MARKER_NONE        ? HR_SHORTCUT_STRING
               : type->marker == HR_MARKER_OBJECT_ID ? HR_SHORTCUT_OBJECT_ID
                                                     : HR_SHORTCUT_NONE;
    case HR_KIND_LIST: return HR_SHORTCUT_LIST;
    case HR_KIND_STRUCT: return HR_SHORTCUT_STRUCT;
    default: return HR_SHORTCUT_NONE;
    }
}

static hr_type *buildable(const hr_type *type, const char *name)
{
    if (type->kind == HR_KIND_UNION)
        return hr_type_json(name);
    if (type->kind >= HR_KIND_DICTIONARY)
        return buildable(type->children[type->n_children - 1], name);
    if (type->layout != HR_LAYOUT_VIEWS)
        return hr_type_renamed(type, name);
    if (type->kind == HR_KIND_LIST)
        return hr_type_add(hr_type_new(name, "+l"), hr_type_hold(type->children[0]));
    return hr_type_mark(hr_type_new(name, type->kind == HR_KIND_STRING ? "u" : "z"), type->marker,
                        type->subtype);
}

static void drop_values(hr_builder *builder)
{
    for (size_t i = 0; i < builder->n_children; i++)
        hr_builder_free(builder->children[i]);
    free((void *)builder->children);
    free((void *)builder->index);
    free(builder->slots);
    free(builder->nulls);
    hr_buf_free(&builder->bytes);
    builder->children = builder->index = NULL;
    builder->first = NULL;
    builder->slots = builder->nulls = NULL;
    builder->n_children = builder->n_skipped = builder->index_size = 0;
    builder->length = builder->capacity = builder->items = builder->joined = 0;
    builder->has_nulls = builder->has_required = builder->closed = builder->overflowed = false;
}

bool hr_builder_retype(hr_builder *builder, const hr_type *wanted)
{
    hr_type *type = buildable(wanted, builder->type ? builder->type->name : wanted->name);
    if (!type)
        return false;
    bool same = builder->type && type->kind < HR_KIND_LIST && hr_type_equal(type, builder->type);
    hr_type_free(builder->type);
    builder->type = type;
    if (same)
        return true;
    drop_values(builder);
    builder->shortcut = shortcut_for(type);
    bool ends = type->layout == HR_LAYOUT_OFFSETS || type->kind == HR_KIND_LIST;
    builder->slot_bytes = ends ? sizeof(uint32_t) : (uint32_t)type->width;
    for (size_t i = 0; i < type->n_children; i++)
        if (!hr_builder_add(builder, type->children[i]))
            return false;
    return true;
}

static hr_builder *new_below(hr_builder *parent, const hr_type *type)
{
    hr_builder *builder = calloc(1, sizeof *builder);
    if (!builder)
        return NULL;
    builder->parent = parent;
    builder->depth = parent ? (uint16_t)(parent->depth + 1) : 0;
    builder->key_words[0] = 1; /* matches no key, until a decoder spells it */
    if (hr_builder_retype(builder, type))
        return builder;
    hr_builder_free(builder);
    return NULL;
}

hr_builder *hr_builder_new(const hr_type *type)
{
    return new_below(NULL, type);
}

void hr_builder_free(hr_builder *builder)
{
    if (!builder)
        return;
    drop_values(builder);
    hr_type_free(builder->type);
    free(builder);
}

/* The child with this name, or the free place for it. */
static hr_builder **probe(const hr_builder *parent, hr_bytes name)
{
    for (size_t at = XXH3_64bits(name.data, name.size);; at++) {
        hr_builder **place = &parent->index[at & (parent->index_size - 1)];
        if (!*place || ((*place)->key_size == name.size &&
                        memcmp((*place)->type->name, name.data, name.size) == 0))
            return place;
    }
}

hr_builder *hr_builder_find(const hr_builder *parent, hr_bytes name)
{
    return parent->index ? *probe(parent, name) : NULL;
}

static bool make_room_in_index(hr_builder *parent)
{
    if (parent->n_children * 3 < parent->index_size)
        return true;
    size_t size = HR_MAX(parent->index_size * 2, 8);
    hr_builder **index = (hr_builder **)calloc(size, sizeof *index);
    if (!index)
        return false;
    free((void *)parent->index);
    parent->index = index;
    parent->index_size = size;
    for (size_t i = 0; i < parent->n_children; i++)
        *probe(parent, hr_text_bytes(parent->children[i]->type->name)) = parent->children[i];
    return true;
}

hr_builder *hr_builder_add(hr_builder *parent, const hr_type *type)
{
    hr_builder *child = type && make_room_in_index(parent) ? new_below(parent, type) : NULL;
    hr_builder **slot = child ? HR_PUSH(parent->children, parent->n_children) : NULL;
    if (!slot) {
        hr_builder_free(child);
        return NULL;
    }
    child->key_size = (uint32_t)strlen(type->name);
    parent->has_required |= !(type->flags & ARROW_FLAG_NULLABLE);
    return *slot = *probe(parent, hr_text_bytes(type->name)) = child;
}

hr_type *hr_builder_type(const hr_builder *builder)
{
    if (builder->type->kind < HR_KIND_LIST)
        return hr_type_hold(builder->type);
    hr_type *type = hr_type_clone(builder->type, NULL);
    for (size_t i = 0; i < builder->n_children; i++)
        if (builder->children[i]->shortcut != HR_SHORTCUT_SKIP)
            type = hr_type_add(type, hr_builder_type(builder->children[i]));
    return type;
}

void hr_builder_path(const hr_builder *builder, hr_buf *out)
{
    if (builder->parent)
        hr_builder_path(builder->parent, out);
    if (builder->parent && builder->parent->type->kind != HR_KIND_STRUCT)
        hr_buf_text(out, "[]");
    else
        hr_buf_printf(out, "%s%s", out->size ? "." : "", builder->type->name);
}

static size_t bitmap_bytes(size_t bits)
{
    return (bits + 7) / 8;
}

static bool grow(hr_builder *builder, uint64_t needed)
{
    uint64_t capacity = HR_MAX(needed, HR_MAX((uint64_t)builder->capacity * 2, 16));
    capacity = HR_MIN(capacity, INT32_MAX);
    uint8_t *slots =
        capacity >= needed ? realloc(builder->slots, capacity * builder->slot_bytes + 1) : NULL;
    if (!slots)
        return false;
    builder->slots = slots;
    uint8_t *nulls = realloc(builder->nulls, bitmap_bytes(capacity));
    if (!nulls)
        return false;
    size_t old = bitmap_bytes(builder->capacity);
    memset(nulls + old, 0, bitmap_bytes(capacity) - old);
    builder->nulls = nulls;
    builder->capacity = (uint32_t)capacity;
    return true;
}

static bool is_fixed_list(const hr_type *type)
{
    return type->kind == HR_KIND_LIST && type->layout == HR_LAYOUT_FIXED;
}

static void pad(hr_builder *builder, uint32_t until)
{
    uint32_t from = builder->length;
    builder->has_nulls = true;
    for (uint32_t slot = from; slot < until;) {
        bool whole_byte = slot % 8 == 0 && until - slot >= 8;
        builder->nulls[slot / 8] |= (uint8_t)(whole_byte ? 0xFF : 1u << slot % 8);
        slot += whole_byte ? 8 : 1;
    }
    if (is_fixed_list(builder->type)) {
        while (builder->length < until)
            hr_builder_end_list(builder, builder->items + (uint32_t)builder->type->width);
    } else if (builder->type->layout == HR_LAYOUT_OFFSETS) {
        uint32_t end = builder->items + (uint32_t)builder->bytes.size;
        for (uint32_t slot = from; slot < until; slot++)
            memcpy(builder->slots + slot * sizeof end, &end, sizeof end);
    } else {
        memset(builder->slots + (size_t)from * builder->slot_bytes, 0,
               (size_t)(until - from) * builder->slot_bytes);
    }
    builder->length = until;
}

bool hr_builder_seek(hr_builder *builder, uint32_t slot, uint32_t count)
{
    uint64_t needed = (uint64_t)slot + count;
    if (needed > builder->capacity && !grow(builder, needed))
        return false;
    if (builder->length < slot)
        pad(builder, slot);
    return true;
}

void hr_builder_truncate(hr_builder *builder, uint32_t slot)
{
    if (builder->length > slot && builder->has_nulls) {
        size_t kept = bitmap_bytes(slot);
        if (slot % 8)
            builder->nulls[slot / 8] &= (uint8_t)((1u << slot % 8) - 1);
        memset(builder->nulls + kept, 0, bitmap_bytes(builder->length) - kept);
        builder->has_nulls = slot > 0;
    }
    builder->length = HR_MIN(builder->length, slot);
    bool list = builder->type->kind == HR_KIND_LIST || builder->type->kind == HR_KIND_MAP;
    if (list || builder->type->layout == HR_LAYOUT_OFFSETS) {
        /* This also drops what a value that was never ended left behind. */
        uint32_t end =
            builder->length ? (uint32_t)hr_load_int(builder->slots, 4, builder->length - 1) : 0;
        builder->items = slot = list ? end : 0;
        builder->bytes.size = list ? 0 : end;
    }
    for (size_t i = 0; i < builder->n_children; i++)
        hr_builder_truncate(builder->children[i], slot);
}

static size_t slots_bytes(const hr_builder *builder)
{
    const hr_type *type = builder->type;
    if (type->layout == HR_LAYOUT_OFFSETS)
        return ((size_t)builder->length + 1) * (size_t)type->width;
    if (type->kind == HR_KIND_BOOL)
        return bitmap_bytes(builder->length);
    return type->kind >= HR_KIND_LIST ? 0 : (size_t)builder->length * builder->slot_bytes;
}

/* Pads every column to its length, and adds up the room that they need. */
static hr_status complete(hr_builder *builder, uint32_t length, size_t *size, hr_error *err)
{
    if (builder->shortcut == HR_SHORTCUT_SKIP || builder->type->kind == HR_KIND_NULL)
        return HR_OK;
    if (!hr_builder_seek(builder, length, 0) || builder->bytes.failed)
        return hr_no_memory(err);
    if (builder->bytes.size > INT32_MAX)
        return hr_fail(err, HR_DATA, "field \"%s\" has over 2 GB in one batch; use smaller batches",
                       builder->type->name);
    *size += HR_ALIGN(builder->has_nulls ? bitmap_bytes(length) : 0) +
             HR_ALIGN(slots_bytes(builder)) + HR_ALIGN(builder->bytes.size);
    for (size_t i = 0; i < builder->n_children; i++)
        HR_TRY(complete(builder->children[i],
                        builder->type->kind == HR_KIND_STRUCT ? length : builder->items, size,
                        err));
    return HR_OK;
}

static uint8_t *carve(uint8_t **memory, size_t size)
{
    uint8_t *buffer = *memory;
    *memory += HR_ALIGN(size);
    return buffer;
}

static const void *copy_validity(const hr_builder *builder, uint8_t **memory, int64_t *null_count)
{
    size_t size = bitmap_bytes(builder->length);
    uint8_t *valid = carve(memory, size);
    for (size_t i = 0; i < size; i++)
        valid[i] = (uint8_t)~builder->nulls[i];
    for (size_t i = 0; i < size; i++)
        if (builder->nulls[i])
            *null_count += __builtin_popcount(builder->nulls[i]);
    return valid;
}

static const void *copy_slots(const hr_builder *builder, uint8_t **memory)
{
    const hr_type *type = builder->type;
    size_t size = slots_bytes(builder), length = builder->length;
    uint8_t *out = carve(memory, size);
    if (type->kind == HR_KIND_BOOL) {
        memset(out, 0, size);
        for (size_t i = 0; i < length; i++)
            out[i / 8] |= (uint8_t)(builder->slots[i] << i % 8);
    } else if (type->layout == HR_LAYOUT_OFFSETS && type->width == 8) {
        for (size_t i = 0; i <= length; i++)
            ((int64_t *)out)[i] = i ? hr_load_u32(builder->slots + (i - 1) * 4) : 0;
    } else {
        size_t lead = type->layout == HR_LAYOUT_OFFSETS ? sizeof(int32_t) : 0;
        memset(out, 0, lead);
        if (length)
            memcpy(out + lead, builder->slots, size - lead);
    }
    return out;
}

static bool copy_out(const hr_builder *builder, uint32_t length, uint8_t **memory, hr_shared *owner,
                     struct ArrowArray *out)
{
    if (!hr_array_new(out, hr_array_buffer_count(builder->type), builder->n_children, owner))
        return false;
    out->length = length;
    if (builder->type->kind == HR_KIND_NULL)
        out->null_count = length;
    else if (builder->has_nulls)
        out->buffers[0] = copy_validity(builder, memory, &out->null_count);
    if (out->n_buffers > 1)
        out->buffers[1] = copy_slots(builder, memory);
    if (out->n_buffers > 2) {
        uint8_t *bytes = carve(memory, builder->bytes.size);
        out->buffers[2] =
            builder->bytes.size ? memcpy(bytes, builder->bytes.data, builder->bytes.size) : bytes;
    }
    length = builder->type->kind == HR_KIND_STRUCT ? length : builder->items;
    out->n_children = 0;
    for (size_t i = 0; i < builder->n_children; i++)
        if (builder->children[i]->shortcut != HR_SHORTCUT_SKIP &&
            !copy_out(builder->children[i], length, memory, owner,
                      out->children[out->n_children++]))
            return false;
    return true;
}

hr_status hr_builder_finish(hr_builder *builder, uint32_t length, hr_arena *arena,
                            struct ArrowArray *out, hr_error *err)
{
    *out = (struct ArrowArray){0};
    size_t size = 0;
    HR_TRY(complete(builder, length, &size, err));
    hr_shared *owner;
    uint8_t *memory = hr_arena_take(arena, size, &owner);
    if (!memory)
        return hr_no_memory(err);
    bool whole = copy_out(builder, length, &memory, owner, out);
    hr_shared_drop(owner);
    hr_builder_truncate(builder, 0);
    if (whole)
        return HR_OK;
    hr_array_release(out);
    return hr_no_memory(err);
}
