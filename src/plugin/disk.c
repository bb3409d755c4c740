#include "plugin/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

enum { MOST_LINKS = 40 };

void hr_disk_resolve(hr_path *path)
{
    hr_path next;
    for (int links = 0; links < MOST_LINKS; links++) {
        if (realpath(path->text, next.text)) {
            *path = next;
            return;
        }
        ssize_t size = readlink(path->text, next.text, sizeof next.text - 1);
        if (size < 0)
            return;
        next.text[size] = '\0';
        *path = *next.text == '/' ? next : hr_path_join(hr_path_parent(path->text).text, next.text);
    }
}

bool hr_disk_can_stage_beside(const char *folder)
{
    hr_path parent = hr_path_parent(folder);
    struct statx own, above;
    if (statx(AT_FDCWD, folder, 0, 0, &own) != 0)
        return true;
    return statx(AT_FDCWD, parent.text, 0, 0, &above) == 0 && access(parent.text, W_OK) == 0 &&
           !(own.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
           own.stx_dev_major == above.stx_dev_major && own.stx_dev_minor == above.stx_dev_minor;
}

hr_status hr_disk_sync(const char *path, hr_error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    /* EINVAL: this file system has nothing to flush. */
    bool done = fd >= 0 && (fsync(fd) == 0 || errno == EINVAL);
    hr_status rc = done ? HR_OK : hr_fail_errno(err, "cannot flush the new data");
    if (fd >= 0)
        close(fd);
    return rc;
}

static hr_status link_draft(const char *draft, const char *path, hr_error *err)
{
    if (link(draft, path) == 0)
        return HR_OK;
    switch (errno) {
    case EEXIST: return hr_fail(err, HR_EXISTS, "the file exists");
    case ENOENT: return hr_fail(err, HR_UNAVAILABLE, "a file was removed while it was written");
    case EPERM:
    case ENOSYS:
    case EOPNOTSUPP:
        return hr_fail(err, HR_IO,
                       "this file system has no hard links, so writers could overwrite each "
                       "other; use another disk, or S3");
    default: return hr_fail_errno(err, "%s", hr_path_name(path));
    }
}

hr_status hr_disk_create(const char *path, const char *draft, hr_bytes bytes, hr_error *err)
{
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return hr_fail_errno(err, "%s", hr_path_name(path));
    hr_status rc = hr_write_all(fd, bytes, hr_path_name(path), err);
    if (rc == HR_OK && fsync(fd) != 0 && errno != EINVAL)
        rc = hr_fail_errno(err, "cannot flush the new data");
    close(fd);
    if (rc == HR_OK)
        rc = link_draft(draft, path, err);
    unlink(draft);
    return rc;
}

void hr_disk_copy_access(const char *from, const char *to)
{
    struct stat old;
    if (stat(from, &old) != 0)
        return;
    bool same_group = chown(to, old.st_uid, old.st_gid) == 0 || chown(to, -1, old.st_gid) == 0;
    chmod(to, old.st_mode & (same_group ? ALLPERMS : ALLPERMS & ~S_IRWXG));
}

bool hr_disk_exchange(const char *fresh, const char *folder)
{
    struct stat old, here;
    if (stat(folder, &old) != 0)
        return rename(fresh, folder) == 0;
    /* This process, and the shell that started it, would be left in a deleted folder. */
    if (stat(".", &here) == 0 && here.st_dev == old.st_dev && here.st_ino == old.st_ino)
        return false;
    hr_disk_copy_access(folder, fresh);
    return renameat2(AT_FDCWD, fresh, AT_FDCWD, folder, RENAME_EXCHANGE) == 0;
}

hr_status hr_disk_lock(int *lock, const char *folder, hr_context *context, hr_error *err)
{
    *lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    while (*lock >= 0 && flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        HR_TRY(hr_check_cancel(context, err));
        hr_sleep_ms(2);
    }
    return HR_OK;
}

void hr_disk_unlock(int lock)
{
    if (lock < 0)
        return;
    flock(lock, LOCK_UN); /* a forked child may hold the descriptor too */
    close(lock);
}
