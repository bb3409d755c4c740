/* A batch as plain bytes, in Arrow's IPC format. */
#ifndef HR_PACK_H
#define HR_PACK_H

#include "column/batch.h"

/* Appends a multiple of 8 bytes. */
hr_status hr_batch_pack(hr_buf *out, const hr_batch *batch, hr_error *err);
/* `type` is that of the batch that was packed. The result points into `bytes`, which start on an
 * 8-byte boundary, and holds `owner`. */
hr_status hr_batch_unpack(hr_batch **out, const hr_type *type, hr_bytes bytes, hr_shared *owner,
                          hr_error *err);

#endif
