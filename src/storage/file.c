/* SPDX-License-Identifier: BSD-3-Clause */
/* Finding the files under durable regions, checking that they are on storage, and syncing them. */
#include "storage/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/close_range.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/error.h"
#include "base/job.h"
#include "base/memory.h"
#include "base/text.h"

/* ---- Opening the file anew ---- */

struct reopening {
    const char *path;
    uint8_t *anchor;
    bool has_extents;
};

/*
 * Runs on a temporary thread. Closing any descriptor of a file drops the POSIX locks that its
 * descriptor table holds on the file, so the thread takes an empty table of its own. The system
 * calls are raw, since sanitizers and preloaded libraries would mistake the descriptor for the
 * program's.
 */
static void *reopen_file(void *argument)
{
    struct reopening *reopening = argument;
    struct fiemap extents = { .fm_length = 1 };
    if (syscall(SYS_close_range, 0, ~0U, CLOSE_RANGE_UNSHARE) < 0)
        return NULL;
    /* msync() ignores a mapping whose file is not open for writing. */
    long fd = syscall(SYS_openat, AT_FDCWD, reopening->path, O_RDWR | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return NULL;
    reopening->has_extents = syscall(SYS_ioctl, fd, FS_IOC_FIEMAP, &extents) == 0;
    long anchor = syscall(SYS_mmap, NULL, memory_page_size(), PROT_NONE, MAP_SHARED, fd, 0L);
    if (anchor != -1)
        reopening->anchor = (uint8_t *)anchor; /* NOLINT(performance-no-int-to-ptr) */
    syscall(SYS_close, fd);
    return NULL;
}

static int check_identity(const struct vma *vma, void *user)
{
    const struct file *file = user;
    return vma->device == file->device && vma->inode == file->inode ? 0 : WEFT_E_STALE;
}

/* Leaves `anchor` null if the file cannot be opened, or if `path` names another file by now. */
static int make_anchor(struct file *file, const char *path, bool *has_extents)
{
    struct reopening reopening = { .path = path };
    pthread_t thread = 0;
    int status = thread_start(&thread, "weft-open", reopen_file, &reopening);
    if (status < 0)
        return status;
    pthread_join(thread, NULL);
    if (!reopening.anchor)
        return 0;
    status = vma_walk(reopening.anchor, 1, check_identity, file);
    if (status < 0) {
        munmap(reopening.anchor, memory_page_size());
        return status == WEFT_E_STALE ? 0 : status;
    }
    file->anchor = reopening.anchor;
    *has_extents = reopening.has_extents;
    madvise(file->anchor, memory_page_size(), MADV_DONTFORK);
    /* After mlockall(), windows would inherit the lock. */
    munlock(file->anchor, memory_page_size());
    return 0;
}

/* ---- Telling storage from memory ---- */

static bool names_file(const char *path, const struct file *file, struct statx *about,
                       struct statfs *system)
{
    return statx(AT_FDCWD, path, 0, STATX_TYPE | STATX_INO, about) == 0 &&
           about->stx_ino == file->inode && statfs(path, system) == 0;
}

static bool is_memory(const struct statx *about, const struct statfs *system)
{
    if (!S_ISREG(about->stx_mode))
        return !S_ISBLK(about->stx_mode);
    return system->f_type == TMPFS_MAGIC || system->f_type == RAMFS_MAGIC ||
           system->f_type == HUGETLBFS_MAGIC;
}

static int examine_file(struct file *file, const struct vma *vma)
{
    struct statx about;
    struct statfs system;
    bool on_device = major(file->device) != 0;
    bool has_extents = false;
    /* This link reaches a deleted file too, but only for a privileged process. */
    char link[sizeof "/proc/self/map_files/-" + 4 * sizeof(uintptr_t)];
    text_format(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, vma->start,
                vma->end);
    const char *path = names_file(vma->path, file, &about, &system) ? vma->path
                       : names_file(link, file, &about, &system)    ? link
                                                                    : NULL;
    if (!path)
        return on_device ? 0 : WEFT_E_NOT_DURABLE;
    if (is_memory(&about, &system))
        return WEFT_E_NOT_DURABLE;
    file->dax = about.stx_attributes & STATX_ATTR_DAX;
    int status = make_anchor(file, path, &has_extents);
    /* Overlayfs hides its upper file system, but passes FIEMAP on, which tmpfs does not support. */
    if (status == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC && !on_device && !has_extents)
        return WEFT_E_NOT_DURABLE;
    return status;
}

/* ---- The records ---- */

static pthread_mutex_t files_mutex = PTHREAD_MUTEX_INITIALIZER; /* also guards `references` */
static void *files;                                             /* a tree for tsearch() */

static void lock_files(void)
{
    pthread_mutex_lock(&files_mutex);
}

static void unlock_files(void)
{
    pthread_mutex_unlock(&files_mutex);
}

/* A child that synced through its parent's anchor would consume the parent's error report. */
static void forget_files_in_child(void)
{
    static void *volatile inherited; /* stays reachable, for leak checkers */
    inherited = files ? files : inherited;
    files = NULL;
    unlock_files();
}

static void install_file_fork_hooks(void)
{
    pthread_atfork(lock_files, unlock_files, forget_files_in_child);
}

static int compare_files(const void *left, const void *right)
{
    const struct file *a = left;
    const struct file *b = right;
    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

/* Takes a reference to the record of `wanted`'s file. If there is none, `insert` adds `wanted`. */
static struct file *hold_equal(struct file *wanted, bool insert)
{
    static pthread_once_t fork_hooks = PTHREAD_ONCE_INIT;
    pthread_once(&fork_hooks, install_file_fork_hooks);
    lock_files();
    void *node =
        insert ? tsearch(wanted, &files, compare_files) : tfind(wanted, &files, compare_files);
    struct file *found = node ? *(struct file **)node : NULL;
    if (found)
        found->references++;
    unlock_files();
    return found;
}

static void free_file(struct file *file)
{
    if (file->anchor)
        munmap(file->anchor, memory_page_size());
    free(file);
}

/* examine_file() can block on a file server, so no mutex is held, and another thread may win. */
int file_open(const struct vma *vma, struct file **file)
{
    size_t path_size = strlen(vma->path) + 1;
    struct file *made = malloc(sizeof *made + path_size);
    if (!made)
        return fail_with(WEFT_E_NO_MEMORY);
    *made = (struct file){ .device = vma->device,
                           .inode = vma->inode,
                           .syncing = PTHREAD_MUTEX_INITIALIZER };
    memcpy(made->path, vma->path, path_size);
    *file = hold_equal(made, false);
    int status = *file ? 0 : examine_file(made, vma);
    if (!*file && status == 0)
        *file = hold_equal(made, true);
    if (*file != made)
        free_file(made);
    return *file || status < 0 ? status : fail_with(WEFT_E_NO_MEMORY);
}

void file_hold(struct file *file)
{
    lock_files();
    file->references++;
    unlock_files();
}

void file_release(struct file *file)
{
    lock_files();
    bool last = --file->references == 0;
    if (last)
        tdelete(file, &files, compare_files);
    unlock_files();
    if (last)
        free_file(file);
}

/* ---- Syncing ---- */

bool file_window_covers(const struct file *file, const struct vma *vma)
{
    return strcmp(file->path, vma->path) == 0 && (file->anchor || vma->protection & PROT_WRITE);
}

/* With an old size of 0, mremap() makes a second mapping of the same file, of any length. */
struct window file_map_window(const struct file *file, uint8_t *data, uint64_t start, uint64_t end)
{
    size_t into_page = start % memory_page_size();
    uint8_t *source = file->anchor ? file->anchor : data - into_page;
    uint64_t source_offset = file->anchor ? 0 : start - into_page;
    struct window window = { .length = end - source_offset, .skip = start - source_offset };
    void *mapping = mremap(source, 0, window.length, MREMAP_MAYMOVE);
    window.mapping = mapping == MAP_FAILED ? NULL : mapping;
    return window;
}

void file_unmap_window(struct window *window)
{
    if (window->mapping)
        munmap(window->mapping, window->length);
    window->mapping = NULL;
}

/*
 * The mutex keeps one sync from succeeding after another has consumed the error, but not set
 * `failed`.
 */
static int sync_pages(struct file *file, uint8_t *data, size_t length, bool may_be_unmapped)
{
    size_t into_page = (uintptr_t)data % memory_page_size();
    int status = 0;
    pthread_mutex_lock(&file->syncing);
    if (msync(data - into_page, into_page + length, MS_SYNC) < 0) {
        if (errno == ENOMEM && may_be_unmapped)
            status = WEFT_E_NO_REGION;
        else
            file->failed = true;
    }
    if (file->failed)
        status = WEFT_E_STORAGE;
    pthread_mutex_unlock(&file->syncing);
    return status;
}

int file_sync_window(struct file *file, struct window *window)
{
    if (!window->mapping)
        return file->anchor ? sync_pages(file, file->anchor, 1, false) : 0;
    int status =
        sync_pages(file, window->mapping + window->skip, window->length - window->skip, false);
    file_unmap_window(window);
    return status;
}

int file_sync_memory(struct file *file, uint8_t *data, size_t length)
{
    return sync_pages(file, data, length, true);
}
