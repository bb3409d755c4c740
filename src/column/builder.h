/* Column builders, shared by every decoder.
 *
 * Values are stored by slot, in rising order. A slot that is skipped is null, so a missing field
 * costs nothing until its column is next used. Buffers are reused from batch to batch, which keeps
 * them in the cache, and finishing copies them into one allocation of the exact size. */
#ifndef HR_BUILDER_H
#define HR_BUILDER_H

#include "column/batch.h"

/* How a decoder may store a value with no further thought. */
typedef enum hr_shortcut {
    HR_SHORTCUT_NONE,
    HR_SHORTCUT_BOOL,
    HR_SHORTCUT_INT32,
    HR_SHORTCUT_INT64,
    HR_SHORTCUT_DOUBLE,
    HR_SHORTCUT_MILLISECONDS,
    HR_SHORTCUT_STRING,
    HR_SHORTCUT_OBJECT_ID,
    HR_SHORTCUT_LIST,
    HR_SHORTCUT_STRUCT,
    HR_SHORTCUT_SKIP, /* a field that is not wanted: it has a key, and no column */
} hr_shortcut;

#define HR_KEY_WORDS 3

typedef struct hr_builder hr_builder;

struct hr_builder {
    hr_shortcut shortcut;
    uint32_t length, capacity;
    uint32_t slot_bytes;
    uint8_t *slots; /* a value each; for strings and lists, where it ends */

    /* A decoder's guess at the next key, and this one's first bytes as the input spells them. */
    hr_builder *next, *first;
    uint64_t key_words[HR_KEY_WORDS], key_masks[HR_KEY_WORDS];
    uint32_t key_size;

    uint32_t joined; /* a bit for each hr_value_kind that the type is known to have met */
    hr_buf bytes;    /* of strings */
    uint32_t items;  /* of lists */
    bool has_nulls;
    bool has_required; /* a child may not be null */
    bool closed;       /* the struct takes no new field */
    bool overflowed;   /* the struct has met keys that columns cannot stand for */
    uint16_t depth;
    uint8_t *nulls; /* a bit for each slot */

    hr_type *type; /* of this node; its children's are in their builders */
    hr_builder *parent;
    hr_builder **children;
    size_t n_children;
    size_t n_skipped;
    hr_builder **index; /* children by name */
    size_t index_size;
};

/* NULL when memory is out. A type that cannot be built value by value, such as a dictionary, is
 * built as hr_builder_type then says. */
hr_builder *hr_builder_new(const hr_type *type);
void hr_builder_free(hr_builder *builder);
/* Gives the builder another type. Its values become null, unless the Arrow type is the same. */
bool hr_builder_retype(hr_builder *builder, const hr_type *type);
hr_builder *hr_builder_add(hr_builder *parent, const hr_type *type);
hr_builder *hr_builder_find(const hr_builder *parent, hr_bytes name);
hr_type *hr_builder_type(const hr_builder *builder);
/* Appends the names from the root down, such as "user.tags[]". */
void hr_builder_path(const hr_builder *builder, hr_buf *out);

/* Fills with nulls up to `slot`, and makes room for `count` values from there. */
bool hr_builder_seek(hr_builder *builder, uint32_t slot, uint32_t count);
/* Forgets the values from `slot` on. */
void hr_builder_truncate(hr_builder *builder, uint32_t slot);
/* Copies the first `length` slots into an array, and empties the builder. `arena` may be NULL. */
hr_status hr_builder_finish(hr_builder *builder, uint32_t length, hr_arena *arena,
                            struct ArrowArray *out, hr_error *err);

HR_INLINE bool hr_builder_at(const hr_builder *builder, uint32_t slot)
{
    return builder->length == slot && slot < builder->capacity;
}

/* These three fill the slot that the builder is at. */
HR_INLINE void hr_builder_store(hr_builder *builder, const void *value, size_t size)
{
    uint32_t slot = builder->length++;
    memcpy(builder->slots + slot * size, value, size);
}

HR_INLINE void hr_builder_end_bytes(hr_builder *builder)
{
    uint32_t end = (uint32_t)builder->bytes.size;
    hr_builder_store(builder, &end, sizeof end);
}

HR_INLINE void hr_builder_end_list(hr_builder *builder, uint32_t end)
{
    builder->items = end;
    hr_builder_store(builder, &end, sizeof end);
}

#endif
