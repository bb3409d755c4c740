#include "codec/pack.h"

#include "codec/arrow.h"

hr_status hr_batch_pack(hr_buf *out, const hr_batch *batch, hr_error *err)
{
    const hr_arrow *arrow;
    struct ArrowSchema schema;
    struct ArrowArray array;
    HR_TRY(hr_arrow_load(&arrow, err));
    HR_TRY(hr_batch_export(batch, &schema, &array, err));
    return arrow->pack(hr_buf_append, out, &schema, &array, err);
}

static void drop(void *owner)
{
    hr_shared_drop(owner);
}

hr_status hr_batch_unpack(hr_batch **out, const hr_type *type, hr_bytes bytes, hr_shared *owner,
                          hr_error *err)
{
    const hr_arrow *arrow;
    struct ArrowArray array;
    *out = NULL;
    HR_TRY(hr_arrow_load(&arrow, err));
    HR_TRY(arrow->unpack(&array, bytes, drop, hr_shared_hold(owner), err));
    return hr_batch_new(out, type, &array, err);
}
