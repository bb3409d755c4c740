/* The staged files of a write. A receipt lists them, each as
 * {"file", "rows", "bytes", "type", "columns", "task", "folder", "full"}: its name in the staging
 * folder, its size, the fingerprint and the names of its schema, its partition, and whether it
 * reached a limit. Rows with no columns have no file. */
#ifndef HR_PIECES_H
#define HR_PIECES_H

#include "connector/files/target.h"

typedef struct hr_piece_writer hr_piece_writer;
typedef struct hr_partitioner hr_partitioner;

/* Both add to `pieces`, and `end` finishes the files in hand. `folder` is a partition's, or NULL.
 * All arguments outlive them. NULL when memory is out. */
hr_piece_writer *hr_piece_writer_new(const hr_stage *stage, const hr_task *task, json_t *pieces,
                                     const char *folder);
hr_status hr_piece_writer_write(hr_piece_writer *writer, const hr_batch *batch, hr_error *err);
hr_status hr_piece_writer_end(hr_piece_writer *writer, hr_error *err);
/* Later rows go to another file, unless this one would be below the target's `min_rows`. */
hr_status hr_piece_writer_end_table(hr_piece_writer *writer, hr_error *err);
void hr_piece_writer_free(hr_piece_writer *writer);

hr_partitioner *hr_partitioner_new(const hr_stage *stage, const hr_task *task, json_t *pieces);
hr_status hr_partitioner_write(hr_partitioner *partitioner, const hr_batch *batch, hr_error *err);
hr_status hr_partitioner_end(hr_partitioner *partitioner, hr_error *err);
void hr_partitioner_free(hr_partitioner *partitioner);
/* NULL when memory is out. */
hr_type *hr_without_partitions(const hr_type *type, const json_t *partition_by);

/* The schema of the files of a job whose rows have `type`; the caller frees it. */
hr_status hr_final_type(hr_type **out, const hr_target *target, const hr_type *type, hr_error *err);
/* Gives staged files that all have the final `type`, each as {"file", "folder"} and each
 * partition's in row order: one for a single file, and at least one for a folder. Changes none of
 * `pieces`' own files. */
hr_status hr_pieces_complete(json_t **files, const hr_stage *stage, const json_t *pieces,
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
