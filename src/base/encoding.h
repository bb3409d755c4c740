/* Text in any encoding that iconv knows, as UTF-8. */
#ifndef HR_ENCODING_H
#define HR_ENCODING_H

#include "base/base.h"

typedef struct hr_recoder hr_recoder;

/* *out is NULL for text that is UTF-8 already, as it is when `encoding` is NULL. */
hr_status hr_recoder_new(hr_recoder **out, const char *encoding, hr_error *err);
/* Appends *in to `out`, and moves *in past what it took. A torn character at its end is left there,
 * unless this is the `last` of the text. On HR_DATA, `out` ends where the bad bytes start. */
hr_status hr_recode(hr_recoder *recoder, hr_bytes *in, bool last, hr_buf *out, hr_error *err);
void hr_recoder_free(hr_recoder *recoder);

#endif
