/* What the C tests share. */
#ifndef HR_TEST_SUPPORT_H
#define HR_TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "codec/decode.h"

/* Needs an `hr_error err` in scope. */
#define OK(call)                                                                                   \
    do {                                                                                           \
        if ((call) != HR_OK)                                                                       \
            fail_msg("%s: %s", #call, err.message);                                                \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" is not in \"%s\"", part, text);                                       \
    } while (0)

/* A seeded number below `bound`. */
uint32_t random_below(uint32_t bound);

/* A block over a padded copy of the bytes. Its padding is hostile, and `release` frees it. */
hr_block block_of(hr_block_kind kind, hr_bytes bytes);
/* Decodes all of a block that fits one batch. A fault is returned as HR_DATA. */
hr_status decode_bytes(hr_batch **out, hr_block_kind kind, hr_bytes bytes, hr_decoding decoding,
                       hr_error *err);
hr_batch *decode_lines(const char *lines);

/* These return text that lives until the next call of the same. */
const char *type_text(const hr_type *type);
const char *rows_text(const hr_batch *batch);

#endif
