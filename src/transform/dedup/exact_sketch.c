/* The sketches of ededup: the hashes of the rows, and those of the snapshot. */
#include "transform/dedup/exact.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/unicode.h"
#include "codec/writer.h"
#include "column/builder.h"
#include "transform/text/column.h"

/* For each byte: what it becomes, and above that, a 1 if it stays. */
typedef uint16_t byte_map[256];
#define STAYS 0x100

typedef struct sketcher {
    hr_exact *exact;
    hr_exact_note note;
    hr_builder *ids; /* NULL unless removed ids are reported */

    EVP_MD_CTX *sha;
    byte_map without_spaces, without_punctuation, ascii_at_once;
    hr_buf plain, lowered;

    hr_listing parts; /* of the snapshot */
    size_t next_part, offset;
    hr_buf part;
} sketcher;

static void close_sketcher(void *state)
{
    sketcher *self = state;
    hr_builder_free(self->ids);
    EVP_MD_CTX_free(self->sha);
    hr_buf_free(&self->plain);
    hr_buf_free(&self->lowered);
    hr_listing_free(&self->parts);
    hr_buf_free(&self->part);
    free(self);
}

static hr_status open_sketcher(void *exact, hr_step *step, void **state, hr_error *err)
{
    hr_exact_note note;
    HR_TRY(hr_exact_read_note(&note, step, err));
    sketcher *self = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (sketcher){.exact = exact, .note = note};
    for (unsigned byte = 0; byte < 256; byte++) {
        unsigned no_space = byte == ' ' || byte == '\n' ? 0 : STAYS;
        unsigned no_mark = hr_ascii_classes[byte] & HR_CHAR_PUNCTUATION ? 0 : STAYS;
        self->without_spaces[byte] = (uint16_t)(byte | no_space);
        self->without_punctuation[byte] = (uint16_t)(byte | no_mark);
        self->ascii_at_once[byte] =
            (uint16_t)(hr_ascii_lower((uint8_t)byte) | (no_space & no_mark));
    }
    hr_type *type = note.reports ? hr_type_new("id", "z") : NULL;
    self->ids = type ? hr_builder_new(type) : NULL;
    hr_type_free(type);
    if (note.reports && !self->ids) {
        close_sketcher(self);
        return hr_no_memory(err);
    }
    *state = self;
    return HR_OK;
}

/* Replaces the content of `out`. No branch depends on the text. */
static void map_bytes(hr_buf *out, hr_bytes text, const byte_map map)
{
    out->size = 0;
    if (!hr_buf_reserve(out, text.size + 1))
        return;
    uint8_t *to = out->data;
#pragma GCC unroll 8
    for (size_t i = 0; i < text.size; i++) {
        unsigned mapped = map[text.data[i]];
        *to = (uint8_t)mapped;
        to += mapped / STAYS;
    }
    out->size = (size_t)(to - out->data);
}

/* False if no capital can be among the characters beyond ASCII: they are small letters of Latin-1,
 * its signs, or Chinese and Japanese. Without a branch, so that it is vectorised. */
static bool may_have_wide_capitals(hr_bytes text)
{
    uint8_t found = 0;
    for (size_t i = 1; i < text.size; i++) {
        uint8_t lead = text.data[i - 1], next = text.data[i];
        found |= ((lead == 0xC3) & (next < 0x9F)) | ((lead > 0xC3) & ((uint8_t)(lead - 0xE3) > 6));
    }
    return found;
}

/* Beyond ASCII the order of the steps matters: a sigma is lowered by what stands around it. */
static hr_status hash_text(sketcher *self, hr_bytes text, uint8_t *out, hr_error *err)
{
    if (!may_have_wide_capitals(text)) {
        map_bytes(&self->plain, text, self->ascii_at_once);
    } else {
        map_bytes(&self->plain, text, self->without_spaces);
        self->lowered.size = 0;
        hr_unicode_lower(&self->lowered, hr_buf_bytes(&self->plain));
        map_bytes(&self->plain, hr_buf_bytes(&self->lowered), self->without_punctuation);
    }
    if (self->plain.failed || self->lowered.failed)
        return hr_no_memory(err);
    return hr_sha256(&self->sha, hr_buf_bytes(&self->plain), out, err);
}

static hr_status put_id(sketcher *self, const hr_batch *in, int64_t row, int64_t slot,
                        hr_error *err)
{
    const char *name = self->exact->columns[1];
    ptrdiff_t column = hr_type_find(in->type, name, 0);
    if (column < 0 || in->type->children[column]->facts & HR_FACT_ABSENT)
        return hr_fail(err, HR_USAGE, "removed_ids needs the column \"%.200s\"; set doc_id_column",
                       name);
    if (!hr_builder_seek(self->ids, (uint32_t)slot, 1))
        return hr_no_memory(err);
    hr_value id;
    hr_buf *json = &self->plain;
    hr_writer writer = {.out = json, .syntax = HR_SYNTAX_PLAIN_JSON};
    json->size = 0;
    hr_value_at(&id, in->type->children[column], in->array.children[column], row);
    hr_status rc = hr_write_value(&writer, &id, err);
    hr_writer_free(&writer);
    hr_buf_put(&self->ids->bytes, json->data, json->size);
    hr_builder_end_bytes(self->ids);
    return rc == HR_OK ? hr_buf_status(json, err) : rc;
}

static hr_status emit(sketcher *self, hr_sketches *sketches, hr_status rc, hr_step *step,
                      hr_error *err)
{
    struct ArrowArray ids;
    if (rc == HR_OK && self->ids)
        rc =
            hr_builder_finish(self->ids, (uint32_t)hr_batch_rows(sketches->batch), NULL, &ids, err);
    if (rc == HR_OK && self->ids)
        rc = hr_batch_append(&sketches->batch, hr_type_hold(self->ids->type), &ids, err);
    return hr_sketches_emit(sketches, rc, step, err);
}

/* A null is no text, so it has no sketch and is never removed. */
static hr_status sketch_rows(void *state, hr_step *step, const hr_batch *in, hr_error *err)
{
    sketcher *self = state;
    hr_text_column texts;
    hr_sketches sketches;
    HR_TRY(hr_text_column_find(&texts, in, self->exact->columns[0], "doc_column", err));
    HR_TRY(hr_sketches_new(&sketches, hr_batch_rows(in), sizeof(hr_sighting), err));
    const char *file = hr_step_file(step);
    hr_seen seen = {.work = self->note.work};
    if (self->note.mirror && file)
        seen.file = (uint32_t)XXH3_64bits_withSeed(file, strlen(file), self->note.mirror) | 1;
    hr_status rc = HR_OK;
    for (int64_t row = 0; rc == HR_OK && row < hr_batch_rows(in); row++) {
        hr_bytes text;
        if (!hr_text_column_at(&texts, row, &text))
            continue;
        if ((rc = hash_text(self, text, seen.hash, err)) == HR_OK && self->ids)
            rc = put_id(self, in, row, sketches.count, err);
        hr_sighting *added = hr_sketches_add(&sketches, hr_seen_key(&seen));
        *added = (hr_sighting){seen, hr_step_row(step) + row};
    }
    return emit(self, &sketches, rc, step, err);
}

/* Leaves self->part empty after the last. */
static hr_status load_part(sketcher *self, int64_t first, int64_t last, hr_error *err)
{
    const hr_place *place;
    HR_TRY(hr_exact_open(self->exact, HR_OLD_SNAPSHOT, &place, err));
    hr_status rc = HR_OK;
    if (!self->next_part) {
        hr_path stash = hr_path_join(place->path, self->note.source.text);
        rc = hr_stash_list(&place->store, stash.text, &self->parts, err);
    }
    self->offset = self->part.size = 0;
    while (rc == HR_OK && !self->part.size && self->next_part < self->parts.count) {
        const hr_file *file = &self->parts.files[self->next_part++];
        if (hr_stash_covers(file, first, last))
            rc = hr_stash_read(&place->store, file, &self->part, err);
    }
    return hr_exact_at(self->exact, HR_OLD_SNAPSHOT, rc, err);
}

static hr_status recall_hashes(void *state, hr_step *step, hr_error *err)
{
    sketcher *self = state;
    int64_t first, last;
    hr_step_keys(step, &first, &last);
    if (*self->note.source.text && self->part.size - self->offset < sizeof(hr_seen))
        HR_TRY(load_part(self, first, last, err));
    if (!self->part.size)
        return HR_OK;
    size_t count =
        HR_MIN(self->part.size - self->offset, step->context->block_bytes + sizeof(hr_seen)) /
        sizeof(hr_seen);
    hr_sketches sketches;
    HR_TRY(hr_sketches_new(&sketches, (int64_t)count, sizeof(hr_sighting), err));
    for (; count--; self->offset += sizeof(hr_seen)) {
        const hr_seen *seen = (const hr_seen *)(self->part.data + self->offset);
        int64_t key = hr_seen_key(seen);
        bool own = self->note.continues && seen->work == self->note.work;
        if (!own && key >= first && key <= last)
            *(hr_sighting *)hr_sketches_add(&sketches, key) = (hr_sighting){*seen, HR_RECALLED};
    }
    hr_step_again(step);
    return emit(self, &sketches, HR_OK, step, err);
}

const hr_transform_ops hr_exact_sketch = {
    .open = open_sketcher, .apply = sketch_rows, .close = close_sketcher};
const hr_transform_ops hr_exact_recall = {
    .open = open_sketcher, .flush = recall_hashes, .close = close_sketcher};
