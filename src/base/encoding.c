#include "base/encoding.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <strings.h>

struct hr_recoder {
    iconv_t iconv;
    char encoding[64];
};

hr_status hr_recoder_new(hr_recoder **out, const char *encoding, hr_error *err)
{
    *out = NULL;
    if (!encoding || strcasecmp(encoding, "utf-8") == 0 || strcasecmp(encoding, "utf8") == 0)
        return HR_OK;
    hr_recoder *recoder = malloc(sizeof *recoder);
    if (!recoder)
        return hr_no_memory(err);
    snprintf(recoder->encoding, sizeof recoder->encoding, "%s", encoding);
    recoder->iconv = iconv_open("UTF-8", encoding);
    if ((intptr_t)recoder->iconv == -1) {
        free(recoder);
        return hr_fail(err, HR_USAGE,
                       "the encoding \"%.100s\" is unknown; name one that `iconv --list` does, "
                       "such as latin1, cp1252 or utf-16",
                       encoding);
    }
    *out = recoder;
    return HR_OK;
}

hr_status hr_recode(hr_recoder *recoder, hr_bytes *in, bool last, hr_buf *out, hr_error *err)
{
    /* With no input left, iconv gives up a letter that it held for a possible accent. */
    for (bool flushed = !last; in->size || !flushed;) {
        if (!hr_buf_reserve(out, in->size + in->size / 2 + 64))
            return hr_no_memory(err);
        flushed |= !in->size;
        char *from = (char *)in->data, *to = (char *)out->data + out->size;
        size_t room = out->capacity - out->size;
        size_t done = iconv(recoder->iconv, in->size ? &from : NULL, &in->size, &to, &room);
        in->data = (const uint8_t *)from;
        out->size = out->capacity - room;
        if (done != (size_t)-1 || errno == E2BIG)
            continue;
        if (errno == EINVAL && !last)
            break;
        return hr_fail(err, HR_DATA,
                       "the text is not %s; name its encoding with the option "
                       "\"encoding\"",
                       recoder->encoding);
    }
    return HR_OK;
}

void hr_recoder_free(hr_recoder *recoder)
{
    if (recoder)
        iconv_close(recoder->iconv);
    free(recoder);
}
