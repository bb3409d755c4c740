/* What a local disk offers a commit beyond Arrow's file systems. */
#ifndef HR_DISK_H
#define HR_DISK_H

#include "plugin/store.h"

/* Follows links, also one whose end does not exist yet. */
void hr_disk_resolve(hr_path *path);
/* Whether a file can be made beside the folder and then renamed into it. */
bool hr_disk_can_stage_beside(const char *folder);
/* Of a file or a folder. */
hr_status hr_disk_sync(const char *path, hr_error *err);
/* Makes `path` appear whole and flushed, unless it exists: then HR_EXISTS. `draft` is an unused
 * name on the same disk. The caller flushes the folder. */
hr_status hr_disk_create(const char *path, const char *draft, hr_bytes bytes, hr_error *err);
/* Gives `to` the owner and the mode of `from`, as far as that is allowed. */
void hr_disk_copy_access(const char *from, const char *to);
/* Puts `fresh` at `folder`, and any old folder at `fresh`, in one step. False if it cannot. */
bool hr_disk_exchange(const char *fresh, const char *folder);

/* Makes the commits in one folder take turns, where the disk has locks. */
hr_status hr_disk_lock(int *lock, const char *folder, hr_context *context, hr_error *err);
/* Accepts -1. */
void hr_disk_unlock(int lock);

#endif
