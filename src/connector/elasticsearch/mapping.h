/* The fields of every index behind a name, merged into one tree. */
#ifndef HR_SEARCH_MAPPING_H
#define HR_SEARCH_MAPPING_H

#include "column/type.h"
#include "connector/elasticsearch/dates.h"

/* What a field's values are read as. */
typedef enum hr_search_kind {
    HR_SEARCH_ANY,  /* the mapping does not say: the values decide */
    HR_SEARCH_JSON, /* anything, kept whole */
    HR_SEARCH_TEXT, /* also what indices that disagree fall back to */
    HR_SEARCH_BOOLEAN,
    HR_SEARCH_INTEGER,
    HR_SEARCH_REAL,
    HR_SEARCH_DATE,
    HR_SEARCH_POINT,
    HR_SEARCH_VECTOR,
    HR_SEARCH_OBJECT,
} hr_search_kind;

/* Why a query on a field may not find exactly what `_source` holds, in at least one index. Apart
 * from these, any field may hold arrays, and the server cuts 5.9 in an integer field to 5, rounds
 * to a float's width, and cuts a `date` to milliseconds. */
enum {
    HR_SEARCH_MIXED = 1,     /* the indices give it different types */
    HR_SEARCH_PARTIAL = 2,   /* some index does not map it */
    HR_SEARCH_UNINDEXED = 4, /* index: false, or enabled: false */
    HR_SEARCH_NESTED = 8,    /* it is, or is within, a nested field */
    HR_SEARCH_IGNORES = 16,  /* ignore_above or ignore_malformed: a value may not be indexed */
    HR_SEARCH_ALTERED = 32,  /* a normalizer or a script */
    HR_SEARCH_ADDS = 64,     /* null_value, or another's copy_to: it may match more rows */
};

typedef struct hr_search_field {
    char *name;
    size_t name_size;
    hr_search_kind kind;
    const char *type;  /* the server's name for it, "keyword"; the widest, when they differ */
    const char *arrow; /* the format of a scalar's column */
    unsigned doubts;   /* the HR_SEARCH_* just above */
    size_t indices;    /* how many map it */

    bool skipped;    /* source_fields leaves it out */
    bool closed;     /* source_fields leaves out those of its keys that are not in `fields` */
    bool listed;     /* every index has it as `nested` */
    int32_t items;   /* of a vector; 0 when unknown */
    bool byte_items; /* of a vector: int8 and not float32 */
    char *format;    /* of a date */
    json_t *formats; /* of a date: by index, those that differ from `format`; or NULL */
    struct hr_search_field *fields; /* of an object, sorted by name */
    size_t n_fields;
} hr_search_field;

/* The mapping is its top-level object. Start from {0}, and clear it also after a failure. */
typedef hr_search_field hr_search_mapping;

/* `reply` is the answer to GET /name/_mapping. */
hr_status hr_search_mapping_merge(hr_search_mapping *out, const json_t *reply, hr_error *err);
/* Narrows it to source_fields, once: dotted paths, in which `*` is any text. A path with no `*`
 * need not be mapped. With a count of 0, hits need no `_source`. */
hr_status hr_search_mapping_select(hr_search_mapping *mapping, const char *const *paths,
                                   size_t count, hr_error *err);
void hr_search_mapping_clear(hr_search_mapping *mapping);

/* What reading hits needs, selection included, for a split. `index` is the only one that the split
 * reads, or NULL. Returns NULL when memory is out. */
json_t *hr_search_mapping_pack(const hr_search_mapping *mapping, const char *index);
hr_status hr_search_mapping_unpack(hr_search_mapping *out, const json_t *packed, hr_error *err);

/* The object's field of this name, which is added if need be; NULL when memory is out. It moves the
 * others. */
hr_search_field *hr_search_field_add(hr_search_field *object, hr_bytes name);
/* Sets `type`, `kind` and `arrow` from the server's name for a type. */
void hr_search_field_set_type(hr_search_field *field, const char *type);

static inline bool hr_search_field_is_alias(const hr_search_field *field)
{
    return strcmp(field->type, "alias") == 0;
}

/* One key of an object, and a dotted path. NULL when it is not mapped, or not in `_source`. */
const hr_search_field *hr_search_field_child(const hr_search_field *object, hr_bytes name);
const hr_search_field *hr_search_field_find(const hr_search_mapping *mapping, const char *path);
/* A date field's format in one index, which may be NULL. */
const char *hr_search_field_format(const hr_search_field *field, const char *index);

/* The meta fields, in the order of their columns, which come before those of `_source`. */
enum {
    HR_SEARCH_META_INDEX = 1,
    HR_SEARCH_META_TYPE = 2,
    HR_SEARCH_META_ID = 4,
    HR_SEARCH_META_VERSION = 8,       /* a search must ask: "version": true */
    HR_SEARCH_META_SEQ_NO = 16,       /* "seq_no_primary_term": true */
    HR_SEARCH_META_PRIMARY_TERM = 32, /* the same */
    HR_SEARCH_META_SCORE = 64,        /* "track_scores": true */
    HR_SEARCH_META_ROUTING = 128,
    HR_SEARCH_META_ALL = 255,
};

/* The bit of a meta field's column, "_id"; 0 for any other name. */
unsigned hr_search_meta_bit(hr_bytes column);
/* The bits of meta_fields, each named with or without its underscore. */
hr_status hr_search_meta_parse(unsigned *out, const char *const *names, size_t count,
                               hr_error *err);

/* The columns for hr_plan_declare. NULL when memory is out. */
hr_type *hr_search_mapping_type(const hr_search_mapping *mapping, unsigned meta);

#endif
