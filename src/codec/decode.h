/* Documents to columns.
 *
 * A decoder keeps the type of all that it has read. When a value does not fit, it widens the type
 * and reads the batch again from the input, so no stored value is ever converted. */
#ifndef HR_DECODE_H
#define HR_DECODE_H

#include "column/batch.h"
#include "column/value.h"

typedef struct hr_decoder hr_decoder;

typedef enum hr_on_error {
    HR_ON_ERROR_FAIL,
    HR_ON_ERROR_REJECT, /* leave the row out, and report it */
    HR_ON_ERROR_NULL,   /* a value that does not fit the schema becomes null */
} hr_on_error;

typedef struct hr_decoding {
    const hr_type *type;        /* to start from, or NULL */
    bool strict;                /* `type` never widens, and fields that it lacks are not read */
    bool lone_items;            /* see HR_SOURCE_LONE_ITEMS */
    bool documents;             /* keep documents whole, in one column */
    const char *const *columns; /* the only fields to read, if `type` is NULL or has just these */
    size_t n_columns;
    hr_on_error on_error;
    size_t most_cells; /* bounds the nulls that sparse fields pad a batch with */
} hr_decoding;

/* A place in a block of documents. */
typedef struct hr_documents {
    const hr_block *block;
    size_t at;
    size_t end;            /* JSON: after the last '}' */
    bool valid_utf8;       /* JSON: the whole block is */
    const uint32_t *picks; /* when set, only the documents that start here are read */
    size_t n_picks;
} hr_documents;

/* A document that could not be read. */
typedef struct hr_fault {
    hr_bytes document;
    size_t offset;       /* of the cause, in the block */
    int64_t rows_before; /* in its batch, faults included */
    bool misfit;         /* it is well formed, and only the schema is against it */
    bool fatal;          /* nothing after it can be read */
    char *reason;
} hr_fault;

/* The arrays belong to the decoder, until its next call. */
typedef struct hr_decoded {
    hr_batch *batch;
    const uint32_t *starts; /* where each row's document starts */
    const hr_fault *faults;
    size_t n_faults; /* unless rows are rejected, decoding stops at the first */
    int64_t nulled;
} hr_decoded;

/* What `decoding` points to must outlive the decoder. NULL when memory is out. */
hr_decoder *hr_decoder_new(const hr_decoding *decoding);
void hr_decoder_free(hr_decoder *decoder);

hr_documents hr_documents_of(const hr_block *block);
/* One of the block's documents, whole. A TFRecord is its bytes, with its frame. */
hr_value hr_document_value(const hr_block *block, hr_bytes document);

static inline bool hr_documents_left(const hr_documents *documents)
{
    return documents->picks ? documents->n_picks > 0 : documents->at < documents->block->data.size;
}

static inline bool hr_block_is_bson(const hr_block *block)
{
    return block->kind == HR_BLOCK_BSON || block->kind == HR_BLOCK_BSON_ITEMS;
}

/* Decodes one batch of at most `most_rows`, and moves past its documents. */
hr_status hr_decode(hr_decoder *decoder, hr_documents *documents, int64_t most_rows,
                    hr_arena *arena, hr_decoded *out, hr_error *err);

#endif
