/* The source: finds the files, and reads a split's pieces one after another. */
#include <stdio.h>
#include <unistd.h>

#include "codec/json_split.h"
#include "connector/files/buffers.h"
#include "connector/files/csv.h"
#include "connector/files/files.h"
#include "connector/files/labels.h"
#include "connector/files/lines.h"
#include "connector/files/planner.h"
#include "connector/files/text.h"
#include "plugin/options.h"

/* A block's position is the index of its piece above these bits, and its place in the file below.
 */
#define PLACE_BITS 44

static const hr_option source_options[] = {
    {.name = "location", .help = "a file, a folder, a glob, a URL of one, or - for standard input"},
    {.name = "paths", .help = "more locations, read in order", .kind = HR_OPTION_NAMES},
    {.name = "format",
     .help = "the files' format, if their names do not tell",
     .choices = HR_FORMAT_NAMES},
    {.name = "compression",
     .help = "the files' compression, if their names do not tell",
     .choices = "none|gzip|zstd|bz2|zlib"},
    {.name = "file_extensions",
     .help = "of a folder or a glob, read only the files that end in one of these",
     .kind = HR_OPTION_NAMES},
    {.name = "ignore_missing_paths",
     .help = "skip the locations that give no file",
     .kind = HR_OPTION_FLAG},
    HR_LABEL_OPTIONS,
    HR_ENDPOINT_OPTION,
    HR_ENCODING_OPTION,
    HR_CSV_READ_OPTIONS,
    HR_TEXT_READ_OPTIONS,
    {0},
};

typedef struct source {
    hr_context *context;
    const hr_options *options;
    hr_labelling labelling;
    hr_root *roots;
    size_t n_roots;
    pthread_mutex_t lock; /* of opening the stores */
    hr_buf identity;      /* of the files that were found last */
    hr_store *stores;     /* one for each root; those of one origin share the first */
} source;

typedef struct reader {
    const hr_scan *scan;
    const hr_labelling *labelling;
    json_t *split;
    hr_piece *pieces;
    size_t n_pieces, current;
    void *open_piece;
    hr_batch *labels, *repeated_labels; /* of the open piece */
    hr_batches lent_labels;
    hr_buffers buffers;
    pthread_mutex_t lock; /* of `lines` */
    hr_line_counter lines;
} reader;

static void source_destroy(void *state)
{
    source *self = state;
    for (size_t i = 0; i < self->n_roots; i++) {
        if (self->roots[i].spool >= 0)
            close(self->roots[i].spool);
        if (self->stores)
            hr_store_close(&self->stores[i]);
        hr_address_free(&self->roots[i].address);
    }
    pthread_mutex_destroy(&self->lock);
    hr_type_free(self->labelling.types);
    hr_buf_free(&self->identity);
    free(self->stores);
    free(self->roots);
    free(self);
}

static hr_status add_root(source *self, const char *location, hr_error *err)
{
    hr_root *root = HR_PUSH(self->roots, self->n_roots);
    if (!root)
        return hr_no_memory(err);
    bool standard_input = strcmp(location, "-") == 0 || strcmp(location, "/dev/stdin") == 0;
    *root = (hr_root){.index = self->n_roots - 1, .standard_input = standard_input, .spool = -1};
    return hr_address_parse(&root->address, standard_input ? "standard input" : location, err);
}

static hr_status source_create(void **out, hr_context *context, const hr_options *options,
                               void *user, hr_error *err)
{
    (void)user;
    source *self = malloc(sizeof *self);
    if (!self)
        return hr_no_memory(err);
    *self = (source){.context = context, .options = options, .lock = PTHREAD_MUTEX_INITIALIZER};
    const char *location = hr_option_text(options, "location");
    const json_t *paths = hr_option_json(options, "paths");
    hr_status rc = location ? add_root(self, location, err) : HR_OK;
    for (size_t i = 0; rc == HR_OK && i < json_array_size(paths); i++)
        rc = add_root(self, json_string_value(json_array_get(paths, i)), err);
    if (rc == HR_OK && !self->n_roots)
        rc = hr_fail(err, HR_USAGE, "the files source needs a location, or at least one path");
    else if (rc == HR_OK && !(self->stores = calloc(self->n_roots, sizeof *self->stores)))
        rc = hr_no_memory(err);
    if (rc == HR_OK)
        rc = hr_labelling_of(&self->labelling, options, err);
    if (rc == HR_OK)
        *out = self;
    else
        source_destroy(self);
    return rc;
}

static bool same_origin(const hr_address *a, const hr_address *b)
{
    return a->origin && b->origin ? strcmp(a->origin, b->origin) == 0 : a->origin == b->origin;
}

static hr_status connect_root(source *self, hr_root *root, hr_error *err)
{
    hr_status rc = HR_OK;
    pthread_mutex_lock(&self->lock);
    if (!root->store) {
        size_t first = 0;
        while (!same_origin(&self->roots[first].address, &root->address))
            first++;
        hr_store *store = &self->stores[first];
        if (!store->fs)
            rc = hr_store_open(store, &root->address, hr_option_text(self->options, "endpoint"),
                               err);
        root->store = rc == HR_OK ? store : NULL;
    }
    pthread_mutex_unlock(&self->lock);
    return rc == HR_OK ? HR_OK : hr_error_at(err, "%s", root->address.name);
}

static unsigned traits_of(const hr_found *found)
{
    unsigned traits = HR_SOURCE_REPEATABLE | HR_SOURCE_TYPED | HR_SOURCE_DOCUMENTS;
    for (size_t i = 0; i < found->count; i++) {
        const hr_piece *whole = &found->files[i].whole;
        traits &= whole->format->traits | ~(unsigned)(HR_SOURCE_TYPED | HR_SOURCE_DOCUMENTS);
        /* Decompression is serial, so it too is best run ahead of decoding. */
        if (!whole->store->local || whole->compression)
            traits |= HR_SOURCE_REMOTE;
    }
    return traits;
}

static hr_status find_all(source *self, hr_found *found, hr_error *err)
{
    bool forgiving = hr_option_flag(self->options, "ignore_missing_paths");
    for (hr_root *root = self->roots; root < self->roots + self->n_roots; root++) {
        HR_TRY(connect_root(self, root, err));
        hr_status rc = hr_find_files(found, root, self->options, self->context, err);
        bool last_hope = !found->count && root->index + 1 == self->n_roots;
        if (rc != HR_OK && (rc != HR_NOT_FOUND || !forgiving || last_hope))
            return hr_error_at(err, "%s", root->address.name);
    }
    self->identity.size = 0;
    for (size_t i = 0; i < found->count; i++) {
        const hr_file *file = &found->files[i].whole.file;
        hr_buf_printf(&self->identity, "%s %lld %lld\n", file->path, (long long)file->size,
                      (long long)file->mtime);
    }
    return hr_buf_status(&self->identity, err);
}

static hr_status source_plan(void *state, const hr_scan *scan, hr_plan *plan, unsigned *traits,
                             hr_error *err)
{
    source *self = state;
    hr_found found = {0};
    hr_status rc = find_all(self, &found, err);
    if (rc == HR_OK && scan->filter)
        rc = hr_prune_files(&found, &self->labelling, scan->filter, err);
    if (rc == HR_OK) {
        *traits = traits_of(&found);
        rc = hr_plan_files(&found, scan, plan, err);
    }
    hr_found_free(&found);
    return rc;
}

static hr_status source_identify(void *state, hr_buf *out, hr_error *err)
{
    source *self = state;
    hr_found found = {0};
    hr_status rc = self->identity.size ? HR_OK : find_all(self, &found, err);
    hr_found_free(&found);
    hr_buf_append(out, self->identity.data, self->identity.size);
    return rc;
}

static void close_piece(reader *r)
{
    if (r->open_piece)
        r->pieces[r->current].format->close(r->open_piece);
    hr_batch_free(r->labels);
    hr_batch_free(r->repeated_labels);
    r->open_piece = r->labels = r->repeated_labels = NULL;
}

static void source_close(void *state)
{
    reader *r = state;
    close_piece(r);
    hr_line_counter_free(&r->lines);
    hr_batches_clear(&r->lent_labels);
    hr_buffers_free(&r->buffers);
    pthread_mutex_destroy(&r->lock);
    json_decref(r->split);
    free(r->pieces);
    free(r);
}

static hr_status load_pieces(source *self, reader *r, hr_error *err)
{
    size_t i, root;
    const json_t *json;
    json_array_foreach (json_object_get(r->split, "pieces"), i, json) {
        hr_piece *piece = HR_PUSH(r->pieces, r->n_pieces);
        if (!piece)
            return hr_no_memory(err);
        HR_TRY(hr_piece_from_json(piece, &root, json, err));
        if (root >= self->n_roots)
            return hr_fail(err, HR_USAGE, "the split belongs to a job with other paths");
        HR_TRY(connect_root(self, &self->roots[root], err));
        piece->store = self->roots[root].store;
        piece->context = self->context;
        piece->options = self->options;
    }
    return HR_OK;
}

static hr_status source_open(void *state, const hr_scan *scan, hr_bytes split, void **out,
                             hr_error *err)
{
    source *self = state;
    reader *r = malloc(sizeof *r);
    if (!r)
        return hr_no_memory(err);
    *r = (reader){.scan = scan,
                  .labelling = &self->labelling,
                  .buffers = HR_BUFFERS_INIT,
                  .lock = PTHREAD_MUTEX_INITIALIZER};
    hr_status rc = hr_json_load(&r->split, split, "the split", err);
    if (rc == HR_OK)
        rc = load_pieces(self, r, err);
    if (rc == HR_OK)
        *out = r;
    else
        source_close(r);
    return rc;
}

static hr_status open_piece(reader *r, const hr_piece *piece, hr_error *err)
{
    hr_file now;
    HR_TRY(hr_check_cancel(piece->context, err));
    HR_TRY(hr_store_stat(piece->store, piece->file.path, &now, err));
    if (now.size != piece->file.size || now.mtime != piece->file.mtime)
        return hr_fail(err, HR_IO, "the file %s after the job began; run the job again",
                       now.kind == HR_FILE_MISSING ? "was removed" : "changed");
    if (!r->labels)
        HR_TRY(hr_labels_of(&r->labels, r->labelling, piece, r->scan, err));
    return piece->format->open(&r->open_piece, piece, r->scan, &r->buffers, err);
}

/* Names the line that is `lines_after` past the one with the byte at `offset`. */
static void name_line(reader *r, const hr_piece *piece, int64_t offset, size_t lines_after,
                      char *place, size_t size)
{
    hr_error ignored;
    int64_t line;
    pthread_mutex_lock(&r->lock);
    if (hr_line_number(&r->lines, piece, offset, &line, &ignored) == HR_OK)
        snprintf(place, size, "%s line %lld", piece->name,
                 (long long)line + (long long)lines_after);
    else
        snprintf(place, size, "%s", piece->name);
    pthread_mutex_unlock(&r->lock);
}

static hr_status fail_in_piece(reader *r, const hr_piece *piece, int64_t position, hr_error *err)
{
    if (!position || !piece->format->has_lines)
        return hr_error_at(err, "%s", piece->name);
    char place[sizeof err->message];
    name_line(r, piece, position - 1, 0, place, sizeof place);
    return hr_error_at(err, "%s", place);
}

static hr_status label_block(reader *r, hr_block *block, hr_error *err)
{
    hr_batches *lent = &r->lent_labels;
    hr_status rc = HR_OK;
    if (block->kind == HR_BLOCK_BATCH) {
        rc = hr_label_batch(&block->batch, r->labels, &r->repeated_labels, err);
    } else {
        block->constants = r->labels;
        if (!lent->count || lent->items[lent->count - 1] != r->labels)
            rc = hr_batches_add(lent, hr_batch_hold(r->labels), err);
    }
    if (rc != HR_OK && block->release)
        block->release(block->owner);
    return rc;
}

static hr_status source_next(void *state, hr_block *out, hr_error *err)
{
    reader *r = state;
    for (; r->current < r->n_pieces; close_piece(r), r->current++) {
        const hr_piece *piece = &r->pieces[r->current];
        *out = (hr_block){0};
        if ((!r->open_piece && open_piece(r, piece, err) != HR_OK) ||
            piece->format->next(r->open_piece, out, err) != HR_OK)
            return fail_in_piece(r, piece, out->position, err);
        if (out->kind != HR_BLOCK_END) {
            out->position |= (int64_t)r->current << PLACE_BITS;
            return r->labels ? label_block(r, out, err) : HR_OK;
        }
    }
    return HR_OK;
}

static void source_locate(void *state, const hr_block *block, size_t offset, char *place,
                          size_t size)
{
    reader *r = state;
    const hr_piece *piece = &r->pieces[block->position >> PLACE_BITS];
    hr_block own = *block;
    own.position &= ((int64_t)1 << PLACE_BITS) - 1;
    if (piece->format->locate) {
        piece->format->locate(piece, &own, offset, place, size);
    } else if (piece->format->has_lines) {
        hr_bytes before = {block->data.data, HR_MIN(offset, block->data.size)};
        size_t lines = block->kind == HR_BLOCK_BATCH ? offset : hr_count_newlines(before);
        name_line(r, piece, own.position, lines, place, size);
    } else {
        snprintf(place, size, "%s row %lld", piece->name,
                 (long long)own.position + (long long)offset + 1);
    }
}

const hr_source_ops hr_files_source = {
    .version = HR_PLUGIN_VERSION,
    .name = "files",
    .schemes = hr_store_schemes,
    .options = source_options,
    .create = source_create,
    .destroy = source_destroy,
    .plan = source_plan,
    .open = source_open,
    .next = source_next,
    .locate = source_locate,
    .close = source_close,
    .identify = source_identify,
};
