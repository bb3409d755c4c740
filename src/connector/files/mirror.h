/* What the files of the mirror sink share.
 *
 * A receipt lists a task's runs of rows, each as {"pieces", "type", "ended"}: its staged files, a
 * type that holds them all, and whether a step ended a table after it. A row of the binary format
 * is a run by itself, with its "suffix" for a type. An input's outputs are described as {"input",
 * "files": {name: stamp}}, or by no bytes if it has none. */
#ifndef HR_FILES_MIRROR_H
#define HR_FILES_MIRROR_H

#include "connector/files/names.h"
#include "connector/files/pieces.h"

/* A sink's `commit_file` and `holds`. */
hr_status hr_publish_outputs(const hr_stage *stage, hr_namer *namer, const hr_origin *origin,
                             hr_task *task, hr_buf *outputs, hr_error *err);
hr_status hr_outputs_are_whole(const hr_stage *stage, hr_namer *namer, hr_bytes outputs, bool *out,
                               hr_error *err);

#endif
