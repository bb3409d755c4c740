#include "engine/journal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/system.h"

struct hr_journal {
    char *path;
    int fd;
    hr_buf earlier;
    pthread_mutex_t lock;
    hr_error failure;
};

void hr_journal_close(hr_journal *journal, bool remove)
{
    if (!journal)
        return;
    if (remove)
        unlink(journal->path);
    if (journal->fd >= 0)
        close(journal->fd);
    hr_buf_free(&journal->earlier);
    free(journal->path);
    free(journal);
}

const char *hr_journal_path(const hr_journal *journal)
{
    return journal->path;
}

/* Takes over `path`. Gives NULL, and no error, for a journal that is gone or that a run holds. */
static hr_status open_locked(hr_journal **out, char *path, int flags, hr_error *err)
{
    hr_journal *journal = *out = path ? malloc(sizeof *journal) : NULL;
    if (!journal) {
        free(path);
        return hr_no_memory(err);
    }
    *journal = (hr_journal){.path = path,
                            .fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0600),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    struct stat status;
    /* A new one waits out another run that is only looking at it. */
    bool locked = journal->fd >= 0 && flock(journal->fd, flags ? LOCK_EX : LOCK_EX | LOCK_NB) == 0;
    if (locked && fstat(journal->fd, &status) == 0 && status.st_nlink)
        return HR_OK;
    bool taken = !flags && (locked || errno == ENOENT || errno == EWOULDBLOCK);
    hr_status rc = taken ? HR_OK : hr_fail_errno(err, "the journal %s", path);
    hr_journal_close(journal, false);
    *out = NULL;
    return rc;
}

static void make_folders(char *path)
{
    for (char *slash = path; path && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        mkdir(path, 0700);
    }
}

hr_status hr_journal_create(hr_journal **out, const char *folder, const char *target,
                            const char *run, hr_error *err)
{
    char *path = hr_format("%s/%s-%s.journal", folder, target, run);
    make_folders(path);
    return open_locked(out, path, O_CREAT | O_EXCL, err);
}

/* A last line that a kill has torn is cut off. */
static hr_status load(hr_journal *journal, hr_error *err)
{
    hr_buf *text = &journal->earlier;
    for (ssize_t got = 1; got; text->size += (size_t)HR_MAX(got, 0)) {
        if (!hr_buf_reserve(text, 64 * HR_KIB))
            return hr_no_memory(err);
        got = read(journal->fd, text->data + text->size, text->capacity - text->size);
        if (got < 0 && errno != EINTR)
            return hr_fail_errno(err, "the journal %s", journal->path);
    }
    while (text->size && text->data[text->size - 1] != '\n')
        text->size--;
    return ftruncate(journal->fd, (off_t)text->size) == 0
               ? HR_OK
               : hr_fail_errno(err, "the journal %s", journal->path);
}

hr_status hr_journal_find(hr_journal **out, const char *folder, const char *target, hr_buf *after,
                          hr_error *err)
{
    *out = NULL;
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, NULL);
    hr_status rc = HR_OK;
    for (bool more = count > 0; rc == HR_OK && more && !*out;) {
        const char *next = NULL;
        for (int i = 0; i < count; i++) {
            const char *name = entries[i]->d_name;
            if (hr_starts_with(name, target) && strcmp(name, hr_buf_string(after)) > 0 &&
                (!next || strcmp(name, next) < 0))
                next = name;
        }
        if (!(more = next != NULL))
            break;
        after->size = 0;
        hr_buf_text(after, next);
        rc = open_locked(out, after->failed ? NULL : hr_format("%s/%s", folder, next), 0, err);
    }
    while (count > 0)
        free(entries[--count]);
    free((void *)entries);
    if (*out && (rc = load(*out, err)) != HR_OK) {
        hr_journal_close(*out, false);
        *out = NULL;
    }
    return rc;
}

bool hr_journal_read(const hr_journal *journal, size_t *at, const char *kind, hr_bytes *payload)
{
    size_t lead = strlen(kind) + 1;
    while (*at < journal->earlier.size) {
        const uint8_t *line = journal->earlier.data + *at;
        size_t size =
            (size_t)((const uint8_t *)memchr(line, '\n', journal->earlier.size - *at) - line);
        *at += size + 1;
        if (size >= lead && memcmp(line, kind, lead - 1) == 0 && line[lead - 1] == ' ') {
            *payload = (hr_bytes){line + lead, size - lead};
            return true;
        }
    }
    return false;
}

size_t hr_journal_last(const hr_journal *journal, const char *kind, hr_bytes *payload)
{
    size_t found = 0;
    for (size_t at = 0; hr_journal_read(journal, &at, kind, payload);)
        found = at;
    return found;
}

bool hr_journal_says(const hr_journal *journal, const char *kind, const char *text)
{
    hr_bytes payload;
    return hr_journal_last(journal, kind, &payload) && hr_bytes_equal(payload, hr_text_bytes(text));
}

hr_status hr_journal_add(hr_journal *journal, const char *kind, hr_bytes payload, hr_error *err)
{
    hr_buf line = {0};
    hr_buf_printf(&line, "%s ", kind);
    hr_buf_put(&line, payload.data, payload.size);
    hr_buf_byte(&line, '\n');
    pthread_mutex_lock(&journal->lock);
    hr_error *failure = &journal->failure;
    if (failure->status == HR_OK && hr_buf_status(&line, failure) == HR_OK)
        hr_write_all(journal->fd, hr_buf_bytes(&line), journal->path, failure);
    hr_status rc = failure->status;
    if (rc != HR_OK)
        *err = *failure;
    pthread_mutex_unlock(&journal->lock);
    hr_buf_free(&line);
    return rc;
}
