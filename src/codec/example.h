/* TFRecord's frames, and the tf.Example in each.
 *
 * A record is its length in 8 bytes, their checksum, the Example, and its checksum. In protobuf:
 *
 *   Example  {1: Features}        Features {1: repeated Entry}       Entry {1: key, 2: Feature}
 *   Feature  {one of 1: BytesList, 2: FloatList, 3: Int64List}       each list {1: repeated value}
 */
#ifndef HR_EXAMPLE_H
#define HR_EXAMPLE_H

#include "codec/crc.h"
#include "column/batch.h"

#define HR_TFRECORD_HEAD ((size_t)12)
#define HR_TFRECORD_FRAME ((size_t)16)
/* With its frame. Protobuf itself stops at 2 GB. */
#define HR_TFRECORD_LIMIT (1024 * HR_MIB)

/* The tag of a field that has a length. */
#define HR_PROTO_TAG(field) ((field) << 3 | 2)

/* The numbers are those of the Feature's fields. */
typedef enum hr_feature_kind {
    HR_FEATURE_NONE,
    HR_FEATURE_BYTES,
    HR_FEATURE_FLOAT,
    HR_FEATURE_INT64,
} hr_feature_kind;

static inline uint32_t hr_tfrecord_checksum(const uint8_t *data, size_t size)
{
    uint32_t crc = hr_crc32c(data, size);
    return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

/* Fails, naming the column, unless an Example has a place for each of a batch's. */
hr_status hr_example_check(const hr_type *type, hr_error *err);
/* Appends each row of a batch that passed that check as a record. */
hr_status hr_encode_examples(hr_buf *out, const hr_batch *batch, bool round_floats, hr_error *err);

#endif
