#include "engine/tape.h"

hr_status hr_tape_record(hr_tape *tape, hr_batch *batch, hr_error *err)
{
    if (!hr_batch_rows(batch))
        return hr_batches_add(&tape->order, batch, err);
    hr_status rc = hr_pile_add(&tape->pile, batch, err);
    hr_batch_free(batch);
    return rc == HR_OK ? hr_batches_add(&tape->order, NULL, err) : rc;
}

hr_status hr_tape_play(hr_tape *tape, hr_batch **out, hr_error *err)
{
    *out = NULL;
    if (tape->played == tape->order.count)
        return HR_OK;
    *out = tape->order.items[tape->played];
    tape->order.items[tape->played++] = NULL;
    if (*out)
        return HR_OK;
    HR_TRY(hr_pile_load(out, &tape->pile, tape->loaded, NULL, err));
    hr_pile_drop(&tape->pile, tape->loaded++);
    return HR_OK;
}

void hr_tape_clear(hr_tape *tape)
{
    hr_pile_clear(&tape->pile);
    hr_batches_clear(&tape->order);
}
