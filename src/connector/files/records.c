#include "connector/files/records.h"

#include "connector/files/buffers.h"

typedef struct reader {
    const hr_framing *framing;
    hr_buffers *buffers;
    hr_feed feed;
    size_t block_bytes;
    int64_t records; /* handed over */
} reader;

size_t hr_whole_records(const hr_framing *framing, hr_bytes bytes, int64_t *count)
{
    size_t at = 0;
    for (size_t size; bytes.size - at >= framing->head; at += size, ++*count)
        if (!(size = framing->size_of(bytes.data + at)) || size > bytes.size - at)
            break;
    return at;
}

hr_status hr_records_walk(const hr_framing *framing, const hr_piece *piece, int64_t *offset,
                          int64_t *count, hr_error *err)
{
    const int64_t head = (int64_t)framing->head, end = piece->file.size;
    const int64_t stride = (int64_t)(piece->store->local ? 256 * HR_KIB : 8 * HR_MIB);
    hr_status rc = HR_OK;
    hr_buf window = {0};
    int64_t at = piece->start, window_start = at, size = 0;
    for (*count = 0; at < *offset; at += size, ++*count) {
        if (!window.data || at + head > window_start + (int64_t)window.size) {
            /* Of records that are long, only the heads are read. */
            int64_t until = HR_MIN(size > stride / 4 ? at : at + stride, *offset) + head;
            window.size = 0;
            window_start = at;
            if (at + head > end || (rc = hr_check_cancel(piece->context, err)) != HR_OK ||
                (rc = hr_store_read_range(piece->store, &piece->file, at, HR_MIN(until, end),
                                          &window, err)) != HR_OK)
                break;
        }
        if (!(size = (int64_t)framing->size_of(window.data + (at - window_start))))
            break;
    }
    *offset = at < *offset ? end : HR_MIN(at, end);
    hr_buf_free(&window);
    return rc;
}

hr_status hr_records_open(void **out, const hr_framing *framing, const hr_piece *piece,
                          const hr_scan *scan, hr_buffers *buffers, hr_error *err)
{
    reader *r = *out = malloc(sizeof *r);
    if (!r)
        return hr_no_memory(err);
    *r = (reader){.framing = framing,
                  .buffers = buffers,
                  .block_bytes = HR_MIN(HR_MAX(scan->block_bytes, framing->head), 256 * HR_MIB)};
    return hr_feed_open(&r->feed, piece, NULL, err);
}

void hr_records_close(void *state)
{
    reader *r = state;
    hr_feed_close(&r->feed);
    free(r);
}

static hr_status fail_at_record(const reader *r, const char *cause, hr_error *err)
{
    char place[64];
    r->framing->name(r->feed.piece, r->records, r->feed.position, place, sizeof place);
    return hr_fail(err, HR_DATA, "%s: %s", place, cause);
}

/* Leaves at least one whole record ahead, unless the piece has ended. */
static hr_status read_ahead(reader *r, hr_error *err)
{
    const hr_buf *ahead = &r->feed.ahead;
    HR_TRY(hr_feed_fill(&r->feed, r->block_bytes, err));
    if (!ahead->size)
        return HR_OK;
    size_t size = r->framing->head;
    if (ahead->size >= size && !(size = r->framing->size_of(ahead->data)))
        return fail_at_record(r, r->framing->damage, err);
    HR_TRY(hr_feed_fill(&r->feed, size, err));
    if (ahead->size >= size)
        return HR_OK;
    return fail_at_record(r,
                          r->feed.piece->end < 0
                              ? "the file ends before this does; it was cut short, so copy or "
                                "write it again"
                              : "this holds what looks like other records, and the file was split "
                                "among them; read it as one split",
                          err);
}

hr_status hr_records_next(void *state, hr_block *out, hr_error *err)
{
    reader *r = state;
    HR_TRY(read_ahead(r, err));
    if (!r->feed.ahead.size)
        return HR_OK;
    int64_t position = r->framing->numbered ? r->records : r->feed.position;
    size_t size = hr_whole_records(r->framing, hr_buf_bytes(&r->feed.ahead), &r->records);
    hr_buffer *buffer = hr_buffer_take(r->buffers);
    if (!buffer || hr_feed_give(&r->feed, size, &buffer->bytes, err) != HR_OK) {
        hr_buffer_release(buffer);
        return hr_no_memory(err);
    }
    *out = (hr_block){.kind = r->framing->kind,
                      .data = hr_buf_bytes(&buffer->bytes),
                      .position = position,
                      .release = hr_buffer_release,
                      .owner = buffer};
    return HR_OK;
}
