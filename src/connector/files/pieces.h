/* The staged files of a write. A receipt lists them, each as {"file", "rows", "type"}: its name in
 * the staging folder and the fingerprint of its schema. Rows with no columns have no file. */
#ifndef HR_PIECES_H
#define HR_PIECES_H

#include "connector/files/target.h"

typedef struct hr_piece_writer hr_piece_writer;

/* `stage` and `task` outlive the writer. NULL when memory is out. */
hr_piece_writer *hr_piece_writer_new(const hr_stage *stage, const hr_task *task);
hr_status hr_piece_writer_write(hr_piece_writer *writer, const hr_batch *batch, hr_error *err);
hr_status hr_piece_writer_finish(hr_piece_writer *writer, hr_buf *receipt, hr_error *err);
void hr_piece_writer_free(hr_piece_writer *writer);

/* Gives the names, in row order, of staged files that all have the final `type`: one for a single
 * file, and at least one for a folder. Changes none of `pieces`' own files. */
hr_status hr_pieces_complete(json_t **names, const hr_stage *stage, const json_t *pieces,
                             const hr_type *type, hr_error *err);

/* Fails unless the staged file is there. out->path points into `path`. */
hr_status hr_find_staged(const hr_stage *stage, const char *name, hr_path *path, hr_file *out,
                         hr_error *err);
/* The type that the format stores for `type`, or `type` itself; the caller frees it. */
hr_status hr_stored_type(hr_type **out, const hr_format_ops *format, const hr_type *type,
                         hr_error *err);
/* Writes `batch` as `type`, which is at least as wide. */
hr_status hr_write_conformed(const hr_format_ops *format, void *file, const hr_batch *batch,
                             const hr_type *type, hr_error *err);

#endif
