/* The one request to S3 that Apache Arrow cannot make: a PUT that fails if the object exists. */
#ifndef HR_S3_H
#define HR_S3_H

#include "plugin/store.h"

/* `address` is an s3:// URL, `options` have HR_STORE_OPTIONS, and `path` starts with the bucket.
 * HR_EXISTS if the object is there. After any other failure it may yet have been made, and after
 * HR_UNAVAILABLE another try may work. */
hr_status hr_s3_create(const hr_address *address, const hr_options *options, const char *path,
                       hr_bytes bytes, hr_context *context, hr_error *err);

#endif
