/* Rewrites our own CSV for a wider schema. Few spellings depend on the type, so cells are moved as
 * they are, and never read. */
#include "codec/csv_write.h"

static void write_cell(hr_csv_writer *writer, const hr_type *type, hr_bytes cell,
                       const hr_csv_layout *layout)
{
    /* Text in a file of one column is always quoted. */
    bool bare = layout->n_columns == 1 && writer->type->n_children > 1 && cell.size > 2 &&
                cell.data[0] == '"' &&
                !hr_csv_needs_quotes((hr_bytes){cell.data + 1, cell.size - 2}, writer->delimiter);
    hr_buf_put(&writer->out, cell.data + bare, cell.size - (bare ? 2 : 0));
    if (type->kind == HR_KIND_FLOAT && hr_csv_is_integer(cell))
        hr_buf_text(&writer->out, ".0");
    if (type->kind == HR_KIND_TIMESTAMP && !memchr(cell.data, ':', cell.size))
        hr_buf_text(&writer->out, " 00:00:00");
}

hr_status hr_csv_write_wider(hr_csv_writer *writer, const hr_block *block, hr_error *err)
{
    const hr_csv_layout *layout = hr_csv_layout_of(block);
    const hr_type *type = writer->type;
    hr_bytes *cells = calloc(type->n_children + 1, sizeof *cells);
    size_t *places = calloc(layout->n_columns + 1, sizeof *places);
    hr_status rc = cells && places ? HR_OK : hr_no_memory(err);
    for (size_t i = 0; rc == HR_OK && i < layout->n_columns; i++) {
        const char *name = json_string_value(json_array_get(layout->names, i));
        ptrdiff_t place = hr_type_find(type, name, i);
        if (place < 0)
            rc = hr_fail(err, HR_DATA,
                         "the column \"%s\" is not in the final schema; give a schema", name);
        places[i] = (size_t)place;
    }
    for (size_t at = 0; rc == HR_OK && layout->n_columns && at < block->data.size;) {
        for (size_t i = 0; i < layout->n_columns && at < block->data.size; i++) {
            size_t end = hr_csv_cell_end(layout->syntax, block->data, at);
            cells[places[i]] = (hr_bytes){block->data.data + at, end - at};
            at = end + 1;
        }
        for (size_t i = 0; i < type->n_children; i++) {
            if (cells[i].size)
                write_cell(writer, type->children[i], cells[i], layout);
            hr_buf_byte(&writer->out, i + 1 < type->n_children ? writer->delimiter : '\n');
        }
    }
    free(cells);
    free(places);
    return rc == HR_OK ? hr_buf_status(&writer->out, err) : rc;
}
