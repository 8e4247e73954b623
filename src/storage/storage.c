/* SPDX-License-Identifier: BSD-3-Clause */
/* Telling persistent memory, files and plain memory apart, from the kernel's list of mappings. */
#include "storage/storage.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "base/error.h"

struct survey {
    uint8_t *next, *end; /* what is still to be surveyed */
    enum storage storage;
    struct segment *segments;
};

/* libpmem2's own setting, with which programs are tested on ordinary memory. */
static bool pmem_is_emulated(void)
{
    const char *forced = secure_getenv("PMEM2_FORCE_GRANULARITY");
    return forced && (strcasecmp(forced, "CACHE_LINE") == 0 ||
                      strcasecmp(forced, "CACHELINE") == 0 || strcasecmp(forced, "BYTE") == 0);
}

static int add_segment(struct survey *survey, const struct vma *vma, uint8_t *start)
{
    struct file *file = NULL;
    int status = file_open(vma, &file);
    if (status < 0)
        return status;
    struct segment *segment = malloc(sizeof *segment);
    if (!segment) {
        file_release(file);
        return fail_with(WEFT_E_NO_MEMORY);
    }
    *segment = (struct segment){ .next = survey->segments,
                                 .start = start,
                                 .end = survey->next,
                                 .file = file,
                                 .offset = vma->offset + ((uintptr_t)start - vma->start),
                                 .in_window = file_window_covers(file, vma),
                                 .writable = vma->protection & PROT_WRITE };
    survey->segments = segment;
    return 0;
}

static int survey_mapping(const struct vma *vma, void *user)
{
    struct survey *survey = user;
    uint8_t *start = survey->next;
    survey->next += min_size(vma->end - (uintptr_t)start, (size_t)(survey->end - start));
    if (!vma->shared)
        return WEFT_E_NOT_DURABLE;
    enum storage storage = STORAGE_PMEM;
    if (strncmp(vma->path, "/dev/dax", strlen("/dev/dax")) != 0 && !pmem_is_emulated()) {
        int status = add_segment(survey, vma, start);
        if (status < 0)
            return status;
        /* With MAP_SYNC, the file system's metadata is durable already, so no msync() is needed. */
        if (!survey->segments->file->dax || !vma_is_map_sync(vma) || storage_check_pmem() < 0)
            storage = STORAGE_FILE;
    }
    if (survey->storage != STORAGE_NONE && survey->storage != storage)
        return WEFT_E_NOT_DURABLE;
    survey->storage = storage;
    return 0;
}

int storage_find(uint8_t *data, size_t length, enum storage *storage, struct segment **segments)
{
    struct survey survey = { .next = data, .end = data + length };
    int status = vma_walk(data, length, survey_mapping, &survey);
    if (status == WEFT_E_NOT_DURABLE || status == WEFT_E_INVALID)
        status = FAIL(WEFT_E_NOT_DURABLE,
                      "the memory at %p cannot be durable; register persistent memory, or a "
                      "MAP_SHARED mapping of a file that is not on tmpfs or an overlay of it",
                      (void *)data);
    if (status == 0 && survey.storage == STORAGE_PMEM)
        status = storage_check_pmem();
    *storage = status < 0 ? STORAGE_NONE : survey.storage;
    *segments = *storage == STORAGE_FILE ? survey.segments : NULL;
    if (!*segments)
        storage_release(survey.segments);
    return status;
}

void storage_release(struct segment *segments)
{
    for (struct segment *next = NULL; segments; segments = next) {
        next = segments->next;
        file_release(segments->file);
        free(segments);
    }
}

/* If the check fails, it assumes a page cache. That only costs speed. */
static int stop_at_page_cache(const struct vma *vma, void *user)
{
    struct survey survey = { .next = (uint8_t *)vma->start, /* NOLINT(performance-no-int-to-ptr) */
                             .end = (uint8_t *)vma->end };  /* NOLINT(performance-no-int-to-ptr) */
    bool *found = user;
    int status = vma->protection & PROT_WRITE ? survey_mapping(vma, &survey) : WEFT_E_NOT_DURABLE;
    storage_release(survey.segments);
    *found = status != WEFT_E_NOT_DURABLE && survey.storage != STORAGE_PMEM;
    return *found ? WEFT_E_UNSUPPORTED : 0;
}

bool storage_has_page_cache(const uint8_t *data, size_t length)
{
    bool found = false;
    vma_walk(data, length, stop_at_page_cache, &found);
    return found;
}
