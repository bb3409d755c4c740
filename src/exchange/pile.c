#include "exchange/pile.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "codec/conform.h"
#include "codec/pack.h"

/* A row's key and its places in the sort, and a column's own structures. */
#define BYTES_PER_ROW 48
#define BYTES_PER_COLUMN 256

struct hr_spill {
    const char *folder;
    pthread_mutex_t lock;
    size_t room;
    int fd; /* -1 until it is needed */
    int64_t size;
};

hr_spill *hr_spill_new(const hr_context *context, size_t room)
{
    hr_spill *spill = malloc(sizeof *spill);
    if (spill)
        *spill = (hr_spill){.folder = context->spill_dir,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .room = room,
                            .fd = -1};
    return spill;
}

void hr_spill_free(hr_spill *spill)
{
    if (spill && spill->fd >= 0)
        close(spill->fd);
    free(spill);
}

int64_t hr_spill_size(const hr_spill *spill)
{
    return spill ? spill->size : 0;
}

static bool take_room(hr_spill *spill, size_t bytes)
{
    pthread_mutex_lock(&spill->lock);
    bool fits = spill->fd < 0 && bytes <= spill->room;
    spill->room -= fits ? bytes : 0;
    pthread_mutex_unlock(&spill->lock);
    return fits;
}

static hr_status take_file_space(hr_spill *spill, hr_parcel *parcel, hr_error *err)
{
    pthread_mutex_lock(&spill->lock);
    hr_status rc = spill->fd < 0 ? hr_temporary_file(&spill->fd, spill->folder, err) : HR_OK;
    parcel->offset = spill->size;
    spill->size += (int64_t)parcel->size;
    pthread_mutex_unlock(&spill->lock);
    return rc;
}

static hr_status transfer(const hr_spill *spill, const hr_parcel *parcel, uint8_t *bytes, bool out,
                          hr_error *err)
{
    for (size_t done = 0; done < parcel->size;) {
        off_t at = parcel->offset + (off_t)done;
        errno = EIO;
        ssize_t size = out ? pwrite(spill->fd, bytes + done, parcel->size - done, at)
                           : pread(spill->fd, bytes + done, parcel->size - done, at);
        if (size <= 0 && errno != EINTR) {
            hr_fail_errno(err, "cannot spill rows to %s", spill->folder);
            return hr_fail(err, err->status, "%.900s; choose another spill_dir, or raise memory",
                           err->message);
        }
        done += (size_t)HR_MAX(size, 0);
    }
    return HR_OK;
}

static hr_status write_out(hr_spill *spill, hr_parcel *parcel, const hr_batch *batch, hr_error *err)
{
    hr_buf packed = {0};
    hr_buf_reserve(&packed, parcel->bytes);
    hr_status rc = hr_batch_pack(&packed, batch, err);
    parcel->size = packed.size;
    if (rc == HR_OK)
        rc = take_file_space(spill, parcel, err);
    if (rc == HR_OK)
        rc = transfer(spill, parcel, packed.data, true, err);
    hr_buf_free(&packed);
    return rc;
}

static hr_status push(hr_pile *pile, const hr_parcel *parcel, hr_error *err)
{
    hr_parcel *slot = HR_PUSH(pile->parcels, pile->count);
    if (!slot)
        return hr_no_memory(err);
    *slot = *parcel;
    pile->rows += parcel->rows;
    pile->bytes += parcel->bytes;
    pile->spilled |= !parcel->batch;
    return HR_OK;
}

hr_status hr_pile_add(hr_pile *pile, const hr_batch *batch, hr_error *err)
{
    hr_parcel parcel = {.type = batch->type, .rows = hr_batch_rows(batch)};
    if (!parcel.rows)
        return HR_OK;
    parcel.bytes = hr_batch_bytes(batch) + (size_t)parcel.rows * BYTES_PER_ROW +
                   batch->type->n_children * BYTES_PER_COLUMN;
    if (!pile->spill || take_room(pile->spill, parcel.bytes))
        parcel.batch = (hr_batch *)batch;
    else
        HR_TRY(write_out(pile->spill, &parcel, batch, err));
    HR_TRY(push(pile, &parcel, err));
    hr_type_hold(parcel.type);
    if (parcel.batch)
        hr_batch_hold(parcel.batch);
    return HR_OK;
}

hr_status hr_pile_join(hr_pile *pile, hr_pile *from, hr_error *err)
{
    for (size_t i = 0; i < from->count; i++) {
        HR_TRY(push(pile, &from->parcels[i], err));
        from->parcels[i] = (hr_parcel){0};
    }
    hr_pile_clear(from);
    return HR_OK;
}

static hr_status read_back(hr_batch **out, const hr_spill *spill, const hr_parcel *parcel,
                           hr_error *err)
{
    hr_shared *owner;
    uint8_t *bytes = hr_arena_take(NULL, parcel->size, &owner);
    if (!bytes)
        return hr_no_memory(err);
    hr_status rc = transfer(spill, parcel, bytes, false, err);
    if (rc == HR_OK)
        rc = hr_batch_unpack(out, parcel->type, (hr_bytes){bytes, parcel->size}, owner, err);
    hr_shared_drop(owner);
    return rc;
}

hr_status hr_pile_load(hr_batch **out, const hr_pile *pile, size_t parcel, const hr_type *type,
                       hr_error *err)
{
    const hr_parcel *wanted = &pile->parcels[parcel];
    *out = wanted->batch ? hr_batch_hold(wanted->batch) : NULL;
    if (!*out)
        HR_TRY(read_back(out, pile->spill, wanted, err));
    if (!type || hr_type_equal(type, wanted->type) || hr_conform_in_place(out, type, err) == HR_OK)
        return HR_OK;
    hr_batch_free(*out);
    *out = NULL;
    return err->status;
}

void hr_pile_drop(hr_pile *pile, size_t parcel)
{
    hr_parcel *dropped = &pile->parcels[parcel];
    hr_spill *spill = pile->spill;
    if (spill && dropped->batch) {
        pthread_mutex_lock(&spill->lock);
        spill->room += dropped->bytes;
        pthread_mutex_unlock(&spill->lock);
    } else if (spill && dropped->size) {
        fallocate(spill->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, dropped->offset,
                  (off_t)dropped->size);
    }
    hr_batch_free(dropped->batch);
    dropped->batch = NULL;
    dropped->size = 0;
}

void hr_pile_clear(hr_pile *pile)
{
    for (size_t i = 0; i < pile->count; i++) {
        /* The file's space comes back when it is closed. */
        if (pile->parcels[i].batch)
            hr_pile_drop(pile, i);
        hr_type_free(pile->parcels[i].type);
    }
    free(pile->parcels);
    *pile = (hr_pile){.spill = pile->spill};
}
