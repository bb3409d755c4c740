/* Cuts a large CSV file between records. Whether a line end is inside quotes is never guessed: the
 * bytes before it either lead to one state from every state, or are scanned from the last cut. */
#include "connector/files/csv_reader.h"

#include "connector/files/buffers.h"
#include "connector/files/planner.h"

#define PROOF_BYTES ((int64_t)(64 * HR_KIB))
#define SEGMENT_BYTES ((int64_t)(8 * HR_MIB))

typedef struct cutter {
    const hr_piece *whole;
    hr_csv_syntax syntax;
    hr_buf window;
    bool *has_quote; /* for each segment; NULL until a proof has failed */
} cutter;

static hr_status read_window(const hr_piece *whole, int64_t start, int64_t end, hr_buf *window,
                             hr_error *err)
{
    window->size = 0;
    HR_TRY(hr_check_cancel(whole->context, err));
    return hr_store_read_range(whole->store, &whole->file, start, HR_MIN(end, whole->file.size),
                               window, err);
}

static hr_status search_segment(void *user, size_t index, hr_error *err)
{
    const cutter *c = user;
    const hr_piece *whole = c->whole;
    const hr_store *store = whole->store;
    int64_t at = (int64_t)index * SEGMENT_BYTES, end = HR_MIN(at + SEGMENT_BYTES, whole->file.size);
    hr_input *input = NULL;
    hr_buf window = {0};
    hr_status rc = store->arrow->input_open(&input, store->fs, &whole->file, at, end, NULL, err);
    for (int64_t step = store->local ? 4 * PROOF_BYTES : SEGMENT_BYTES / 4;
         rc == HR_OK && at < end && !c->has_quote[index]; at += step) {
        window.size = 0;
        rc = hr_store_read(store, input, &window, (size_t)HR_MIN(step, end - at), err);
        c->has_quote[index] = rc == HR_OK && memchr(window.data, c->syntax.quote, window.size);
    }
    store->arrow->input_close(input);
    hr_buf_free(&window);
    return rc;
}

/* Text with no quotes proves nothing, as all of it may be one cell. All threads look for them. */
static hr_status search_quotes(cutter *c, hr_error *err)
{
    size_t count = (size_t)(c->whole->file.size / SEGMENT_BYTES) + 1;
    hr_context *context = c->whole->context;
    if (!(c->has_quote = calloc(count, sizeof *c->has_quote)))
        return hr_no_memory(err);
    return context->parallel_for(context, count, search_segment, c, err);
}

/* Moves *state from `at` to `end`. */
static hr_status scan_range(cutter *c, int64_t at, int64_t end, hr_csv_state *state, hr_error *err)
{
    while (at < end) {
        int64_t stop = HR_MIN(end, (at / SEGMENT_BYTES + 1) * SEGMENT_BYTES);
        /* With no quote in it, text stays inside or outside, and its last bytes tell the rest. */
        if (c->has_quote && !c->has_quote[at / SEGMENT_BYTES] && !c->syntax.skip_spaces)
            at = stop - 1;
        stop = HR_MIN(stop, at + 16 * PROOF_BYTES);
        HR_TRY(read_window(c->whole, at, stop, &c->window, err));
        hr_csv_record_end(c->syntax, hr_buf_bytes(&c->window), state, false);
        at = stop;
    }
    return HR_OK;
}

/* A record starts at `known`. */
static hr_status find_state(cutter *c, int64_t known, int64_t offset, hr_csv_state *state,
                            hr_error *err)
{
    if (offset - known > PROOF_BYTES) {
        HR_TRY(read_window(c->whole, offset - PROOF_BYTES, offset, &c->window, err));
        if (hr_csv_prove(c->syntax, hr_buf_bytes(&c->window), state))
            return HR_OK;
        if (!c->has_quote)
            HR_TRY(search_quotes(c, err));
    }
    *state = HR_CSV_START;
    return scan_range(c, known, offset, state, err);
}

/* Moves *offset past the next end of a record, or to the end of the file. */
static hr_status align(cutter *c, int64_t known, int64_t *offset, hr_error *err)
{
    hr_csv_state state;
    HR_TRY(find_state(c, known, *offset, &state, err));
    for (size_t end = 0; !end && *offset < c->whole->file.size;) {
        HR_TRY(read_window(c->whole, *offset, *offset + PROOF_BYTES + 1, &c->window, err));
        hr_bytes text = {c->window.data, HR_MIN(c->window.size, (size_t)PROOF_BYTES)};
        end = hr_csv_record_end(c->syntax, text, &state, true);
        end += end && end < c->window.size && text.data[end - 1] == '\r' && text.data[end] == '\n';
        *offset += (int64_t)(end ? end : text.size);
    }
    return HR_OK;
}

static hr_status cut_records(cutter *c, hr_piece *rest, int64_t body, hr_planner *planner,
                             hr_error *err)
{
    for (int64_t room, size = rest->file.size;
         (room = hr_planner_room(planner)) < size - rest->start;) {
        int64_t known = HR_MAX(rest->start, body), end = HR_MAX(rest->start + room - 1, known);
        HR_TRY(align(c, known, &end, err));
        if (end >= size)
            break;
        rest->end = end;
        HR_TRY(hr_planner_add(planner, rest, end - rest->start, -1, err));
        rest->start = end;
        rest->end = -1;
    }
    return HR_OK;
}

/* A file with a fault in its head is left whole, and its reader then names the line. */
static hr_status read_syntax(cutter *c, int64_t *body, bool *divisible, hr_error *err)
{
    hr_buffers buffers = HR_BUFFERS_INIT;
    hr_csv_options given;
    hr_block block = {0};
    void *reader = NULL;
    hr_status rc = hr_csv_options_of(&given, c->whole->options, c->whole->name, err);
    if (rc == HR_OK)
        rc = hr_csv_open(&reader, c->whole, &given, 1, &buffers, err);
    if (rc == HR_OK && (rc = hr_csv_next(reader, &block, err)) == HR_OK) {
        const hr_csv_layout *layout = hr_csv_layout_of(&block);
        c->syntax = layout->syntax;
        *body = (int64_t)layout->body;
        *divisible = hr_csv_is_divisible(reader);
        block.release(block.owner);
    }
    if (reader)
        hr_csv_close(reader);
    hr_buffers_free(&buffers);
    return rc == HR_DATA ? HR_OK : rc;
}

hr_status hr_csv_cut(const hr_piece *whole, const hr_scan *scan, hr_planner *planner, hr_error *err)
{
    cutter c = {.whole = whole};
    hr_piece rest = *whole;
    int64_t body = 0;
    bool divisible = false;
    hr_status rc = HR_OK;
    if (scan->splits > 0 || (scan->limit < 0 && scan->parallelism > 1))
        rc = read_syntax(&c, &body, &divisible, err);
    if (rc == HR_OK && divisible)
        rc = cut_records(&c, &rest, body, planner, err);
    if (rc == HR_OK)
        rc = hr_planner_add(planner, &rest, rest.file.size - rest.start, -1, err);
    hr_buf_free(&c.window);
    free(c.has_quote);
    return rc;
}
