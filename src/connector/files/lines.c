#include "connector/files/lines.h"

#include "codec/json_split.h"

hr_status hr_line_align(const hr_piece *piece, int64_t *offset, hr_error *err)
{
    if (*offset == 0)
        return HR_OK;
    hr_status rc = HR_OK;
    hr_buf window = {0};
    int64_t at = *offset - 1, size = piece->file.size;
    for (int64_t step = 16 * HR_KIB; at - *offset <= (int64_t)HR_RECORD_LIMIT;) {
        window.size = 0;
        int64_t end = HR_MIN(at + step, size);
        if ((rc = hr_check_cancel(piece->context, err)) != HR_OK ||
            (rc = hr_store_read_range(piece->store, &piece->file, at, end, &window, err)) != HR_OK)
            break;
        const uint8_t *newline = memchr(window.data, '\n', window.size);
        if (newline || end == size) {
            *offset = newline ? at + (newline - window.data) + 1 : size;
            break;
        }
        at = end;
        step = HR_MIN(step * 4, (int64_t)(4 * HR_MIB));
    }
    hr_buf_free(&window);
    return rc;
}

hr_status hr_line_number(hr_line_counter *counter, const hr_piece *piece, int64_t offset,
                         int64_t *out, hr_error *err)
{
    const hr_store *store = piece->store;
    if (counter->piece != piece || counter->offset > offset) {
        hr_line_counter_free(counter);
        HR_TRY(store->arrow->input_open(&counter->input, store->fs, &piece->file, 0,
                                        piece->file.size, piece->compression, err));
        counter->piece = piece;
    }
    hr_status rc = HR_OK;
    hr_buf window = {0};
    while (rc == HR_OK && counter->offset < offset) {
        window.size = 0;
        size_t size = HR_MIN((size_t)(offset - counter->offset), 256 * HR_KIB);
        if ((rc = hr_check_cancel(piece->context, err)) == HR_OK)
            rc = hr_store_read(store, counter->input, &window, size, err);
        if (rc == HR_OK)
            counter->newlines += (int64_t)hr_count_newlines(hr_buf_bytes(&window));
        counter->offset += (int64_t)size;
    }
    hr_buf_free(&window);
    *out = counter->newlines + 1;
    if (rc != HR_OK)
        hr_line_counter_free(counter);
    return rc;
}

void hr_line_counter_free(hr_line_counter *counter)
{
    if (counter->piece)
        counter->piece->store->arrow->input_close(counter->input);
    *counter = (hr_line_counter){0};
}
