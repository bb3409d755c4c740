/* JSON files. Reading only cuts bytes into blocks of whole documents; the engine decodes them. */
#include "codec/encode.h"
#include "codec/json_split.h"
#include "connector/files/buffers.h"
#include "connector/files/lines.h"
#include "connector/files/planner.h"

enum layout {
    LAYOUT_UNKNOWN,
    LAYOUT_LINES,
    LAYOUT_ARRAY,   /* one array of objects */
    LAYOUT_OBJECTS, /* objects over several lines, one after another */
};

/* How much of a file decides its layout. */
#define HEAD_BYTES (16 * HR_KIB)

typedef struct reader {
    const hr_piece *piece;
    hr_buffers *buffers;
    hr_input *input;
    size_t block_bytes;
    enum layout layout;
    hr_buffer *ahead; /* read, and not yet handed over */
    int64_t position; /* of `ahead` in the file */
    int64_t unread;   /* -1 for a compressed file, whose size is not known */
    bool drained;     /* all of the input has been read */
    bool closed;      /* `ahead` follows the array's closing bracket */
} reader;

static size_t skip_any(hr_bytes text, size_t at, const char *these)
{
    while (at < text.size && text.data[at] && strchr(these, text.data[at]))
        at++;
    return at;
}

static size_t skip_space(hr_bytes text, size_t at)
{
    return skip_any(text, at, " \t\r\n");
}

static hr_status fill(reader *r, size_t size, hr_error *err)
{
    hr_buf *ahead = &r->ahead->bytes;
    if (r->drained || ahead->size >= size)
        return HR_OK;
    size_t before = ahead->size, wanted = size - before;
    if (r->unread >= 0)
        wanted = HR_MIN(wanted, (size_t)r->unread);
    HR_TRY(hr_store_read(r->piece->store, r->input, ahead, wanted, err));
    bool is_short = ahead->size - before < wanted;
    if (r->unread >= 0 && is_short)
        return hr_fail(err, HR_IO, "the file shrank while it was read; run the job again");
    if (r->unread >= 0)
        r->unread -= (int64_t)wanted;
    r->drained = is_short || r->unread == 0;
    return HR_OK;
}

static void discard(reader *r, size_t size)
{
    hr_buf *ahead = &r->ahead->bytes;
    ahead->size -= size;
    if (size)
        memmove(ahead->data, ahead->data + size, ahead->size);
    r->position += (int64_t)size;
}

/* A first line that is torn differs from a pretty one in that a new object follows in column 0. */
static enum layout layout_of(hr_bytes text)
{
    if (text.size && text.data[0] == '[')
        return LAYOUT_ARRAY;
    const uint8_t *newline = text.size ? memchr(text.data, '\n', text.size) : NULL;
    if (!newline || text.data[0] != '{')
        return LAYOUT_LINES;
    size_t closed, first = (size_t)(newline - text.data), next = skip_space(text, first);
    if (hr_json_whole_values((hr_bytes){text.data, first}, &closed) || next == text.size)
        return LAYOUT_LINES;
    return text.data[next] == '{' && text.data[next - 1] == '\n' ? LAYOUT_LINES : LAYOUT_OBJECTS;
}

/* Learns the layout, and leaves the reader at the first document. */
static hr_status read_head(reader *r, hr_error *err)
{
    static const uint8_t byte_order_mark[] = {0xef, 0xbb, 0xbf};
    const hr_buf *ahead = &r->ahead->bytes;
    HR_TRY(fill(r, HEAD_BYTES, err));
    if (ahead->size >= 3 && memcmp(ahead->data, byte_order_mark, 3) == 0)
        discard(r, 3);
    for (size_t space;
         (space = skip_space(hr_buf_bytes(ahead), 0)) || (!ahead->size && !r->drained);) {
        discard(r, space);
        HR_TRY(fill(r, HEAD_BYTES, err));
    }
    r->layout = layout_of(hr_buf_bytes(ahead));
    discard(r, r->layout == LAYOUT_ARRAY);
    return HR_OK;
}

static hr_status json_open(void **out, const hr_piece *piece, const hr_scan *scan,
                           hr_buffers *buffers, hr_error *err)
{
    reader *r = *out = malloc(sizeof *r);
    if (!r)
        return hr_no_memory(err);
    *r = (reader){.piece = piece,
                  .buffers = buffers,
                  .block_bytes = HR_MIN(HR_MAX(scan->block_bytes, 1), HR_RECORD_LIMIT),
                  .layout = (enum layout)json_integer_value(piece->notes),
                  .ahead = hr_buffer_take(buffers),
                  .position = piece->start};
    if (!r->ahead)
        return hr_no_memory(err);
    int64_t end = piece->end < 0 ? piece->file.size : piece->end;
    if (r->layout == LAYOUT_LINES)
        HR_TRY(hr_line_align(piece, &r->position, err));
    if (r->layout == LAYOUT_LINES && piece->end >= 0)
        HR_TRY(hr_line_align(piece, &end, err));
    end = HR_MAX(end, r->position);
    r->unread = piece->compression ? -1 : end - r->position;
    const hr_store *store = piece->store;
    HR_TRY(store->arrow->input_open(&r->input, store->fs, &piece->file, r->position, end,
                                    piece->compression, err));
    if (piece->start == 0)
        HR_TRY(read_head(r, err));
    if (piece->notes) /* this piece may be too short to tell */
        r->layout = (enum layout)json_integer_value(piece->notes);
    return HR_OK;
}

static void json_close(void *state)
{
    reader *r = state;
    r->piece->store->arrow->input_close(r->input);
    hr_buffer_release(r->ahead);
    free(r);
}

static hr_status fail_at(const reader *r, size_t offset, hr_block *out, const char *cause,
                         hr_error *err)
{
    out->position = r->position + (int64_t)offset + 1;
    return hr_fail(err, HR_DATA, "%s", cause);
}

/* Gives the first `size` bytes away as a block, and drops `skip` more. */
static hr_status hand_over(reader *r, size_t size, size_t skip, hr_block *out, hr_error *err)
{
    hr_buffer *full = r->ahead, *next = hr_buffer_take(r->buffers);
    size_t rest = full->bytes.size - size - skip;
    size_t room = r->drained ? rest : HR_MAX(rest, r->block_bytes);
    if (!next || !hr_buf_reserve(&next->bytes, room + HR_BLOCK_PADDING)) {
        hr_buffer_release(next);
        return hr_no_memory(err);
    }
    hr_buf_put(&next->bytes, full->bytes.data + size + skip, rest);
    *out =
        (hr_block){.kind = r->layout == LAYOUT_LINES ? HR_BLOCK_JSON_LINES : HR_BLOCK_JSON_VALUES,
                   .data = {full->bytes.data, size},
                   .position = r->position,
                   .release = hr_buffer_release,
                   .owner = full};
    r->ahead = next;
    r->position += (int64_t)(size + skip);
    return HR_OK;
}

static hr_status check_tail(reader *r, hr_block *out, hr_error *err)
{
    do {
        HR_TRY(fill(r, HEAD_BYTES, err));
        discard(r, skip_space(hr_buf_bytes(&r->ahead->bytes), 0));
        if (r->ahead->bytes.size)
            return fail_at(r, 0, out,
                           "text follows the array; a file holds one array of objects, or one "
                           "object on each line",
                           err);
    } while (!r->drained);
    return HR_OK;
}

/* What is left may be a torn document, which the decoder then reports. */
static hr_status hand_over_rest(reader *r, hr_block *out, hr_error *err)
{
    hr_bytes rest = hr_buf_bytes(&r->ahead->bytes);
    if (skip_any(rest, 0, r->layout == LAYOUT_LINES ? "" : ", \t\r\n") < rest.size)
        return hand_over(r, rest.size, 0, out, err);
    if (r->layout == LAYOUT_ARRAY && r->piece->end < 0)
        return fail_at(r, 0, out, "the array is not closed; the file may be cut short", err);
    return HR_OK;
}

static hr_status json_next(void *state, hr_block *out, hr_error *err)
{
    reader *r = state;
    if (r->closed)
        return check_tail(r, out, err);
    for (size_t size = r->block_bytes;; size = HR_MIN(size * 2, HR_RECORD_LIMIT)) {
        HR_TRY(fill(r, size, err));
        const hr_buf *ahead = &r->ahead->bytes;
        hr_bytes text = {ahead->data, HR_MIN(ahead->size, size)};
        size_t whole = 0, closed = SIZE_MAX;
        if (text.size && r->layout == LAYOUT_LINES) {
            const uint8_t *newline = memrchr(text.data, '\n', text.size);
            whole = newline ? (size_t)(newline - text.data) + 1 : 0;
        } else if (text.size) {
            whole = hr_json_whole_values(text, &closed);
        }
        if (closed != SIZE_MAX) {
            /* Any other bracket is a stray one, for the decoder to report. */
            r->closed = r->layout == LAYOUT_ARRAY && text.data[closed] == ']';
            return hand_over(r, closed + !r->closed, r->closed, out, err);
        }
        if (whole)
            return hand_over(r, whole, 0, out, err);
        if (r->drained && text.size == ahead->size)
            return hand_over_rest(r, out, err);
        if (size == HR_RECORD_LIMIT)
            return fail_at(r, skip_any(text, 0, ", \t\r\n"), out,
                           "a document is larger than the limit of 256 MB, or is never closed; "
                           "write one smaller object on each line",
                           err);
        HR_TRY(hr_check_cancel(r->piece->context, err));
    }
}

/* Adds `piece` up to `end`, and leaves it as the rest of the file. */
static hr_status cut_at(hr_planner *planner, hr_piece *piece, int64_t end, hr_error *err)
{
    piece->end = end;
    HR_TRY(hr_planner_add(planner, piece, end - piece->start, -1, err));
    piece->start = end;
    piece->end = -1;
    return HR_OK;
}

/* The readers move each cut to the start of a line. */
static hr_status cut_lines(hr_planner *planner, hr_piece *rest, hr_error *err)
{
    for (int64_t room; (room = hr_planner_room(planner)) < rest->file.size - rest->start;)
        HR_TRY(cut_at(planner, rest, rest->start + room, err));
    return HR_OK;
}

/* Only a scan from the top can tell where a document ends. A fault in the text is left to the last
 * piece's reader, so that an earlier one is reported first. */
static hr_status cut_values(hr_planner *planner, hr_piece *rest, reader *r, hr_error *err)
{
    for (int64_t room; (room = hr_planner_room(planner)) < rest->file.size - rest->start;) {
        while (r->position - rest->start < room) {
            HR_TRY(hr_check_cancel(rest->context, err));
            r->block_bytes = HR_MIN((size_t)(rest->start + room - r->position), 256 * HR_KIB);
            hr_block block = {0};
            hr_status rc = json_next(r, &block, err);
            hr_buffer_release(block.owner);
            if (rc != HR_OK || block.kind == HR_BLOCK_END || r->closed)
                return rc == HR_DATA ? HR_OK : rc;
        }
        HR_TRY(cut_at(planner, rest, r->position, err));
    }
    return HR_OK;
}

static hr_status json_cut(const hr_piece *whole, const hr_scan *scan, hr_planner *planner,
                          hr_error *err)
{
    hr_buffers buffers = HR_BUFFERS_INIT;
    hr_piece rest = *whole;
    void *state = NULL;
    hr_status rc = json_open(&state, whole, scan, &buffers, err);
    if (rc == HR_OK) {
        reader *r = state;
        rest.notes = json_integer(r->layout);
        bool worth_a_scan = scan->splits > 0 || (scan->limit < 0 && scan->parallelism > 1);
        if (!rest.notes)
            rc = hr_no_memory(err);
        else if (r->layout == LAYOUT_LINES)
            rc = cut_lines(planner, &rest, err);
        else if (worth_a_scan)
            rc = cut_values(planner, &rest, r, err);
    }
    if (rc == HR_OK)
        rc = hr_planner_add(planner, &rest, rest.file.size - rest.start, -1, err);
    if (state)
        json_close(state);
    json_decref(rest.notes);
    hr_buffers_free(&buffers);
    return rc;
}

typedef struct writer {
    const hr_arrow *arrow;
    hr_output *output;
    hr_buf text;
    bool plain;
} writer;

static hr_status json_create(void **out, const hr_part *part, hr_error *err)
{
    writer *w = *out = malloc(sizeof *w);
    if (!w)
        return hr_no_memory(err);
    *w = (writer){.arrow = part->store->arrow, .plain = hr_option_flag(part->options, "plain")};
    return w->arrow->output_open(&w->output, part->store->fs, part->path, part->compression, err);
}

static hr_status json_write(void *state, const hr_batch *batch, hr_error *err)
{
    writer *w = state;
    w->text.size = 0;
    HR_TRY(hr_encode_json_lines(&w->text, batch, w->plain, err));
    return w->arrow->output_write(w->output, hr_buf_bytes(&w->text), err);
}

static hr_status json_size(void *state, int64_t *out, hr_error *err)
{
    writer *w = state;
    return w->arrow->output_size(w->output, out, err);
}

static hr_status json_finish(void *state, hr_error *err)
{
    writer *w = state;
    return w->arrow->output_finish(w->output, err);
}

static void json_destroy(void *state)
{
    writer *w = state;
    w->arrow->output_close(w->output);
    hr_buf_free(&w->text);
    free(w);
}

const hr_format_ops hr_json_format = {
    .name = "json",
    .suffixes = (const char *const[]){".jsonl", ".json", ".ndjson", NULL},
    .compressions = "none|gzip|zstd|bz2",
    .compression = "none",
    .write_options = (const hr_option[]){HR_PLAIN_OPTION, {0}},
    .traits = HR_SOURCE_DOCUMENTS,
    .has_lines = true,
    .cut = json_cut,
    .open = json_open,
    .next = json_next,
    .close = json_close,
    .create = json_create,
    .write = json_write,
    .size = json_size,
    .finish = json_finish,
    .destroy = json_destroy,
};
