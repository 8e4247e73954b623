/* SPDX-License-Identifier: BSD-3-Clause */
/* Loading libpmem2 on first use. Few programs need it or its dependencies. */
#include "base/error.h"
#include "storage/storage.h"

static void (*persist)(const void *data, size_t length);

void storage_persist(const void *data, size_t length)
{
    persist(data, length);
}

#ifdef WEFT_HAVE_PMEM2

#include <dlfcn.h>
#include <libpmem2.h>
#include <pthread.h>
#include <string.h>

#define DECLARE(function) __typeof__(&(function)) function##_ = NULL
#define FIND(library, function) find_symbol(library, #function, (void *)&function##_)

static bool find_symbol(void *library, const char *name, void *function)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

/*
 * The persist function depends on the CPU and the granularity, not on the mapping. So it is looked
 * up once, for a sample buffer: libpmem2 refuses to describe a mapping that it already knows.
 */
static void load_libpmem2(void)
{
    static char sample[CACHE_LINE];
    static struct pmem2_map *map; /* never deleted, since that leaks in libpmem2 1.12 */
    DECLARE(pmem2_source_from_anon);
    DECLARE(pmem2_source_delete);
    DECLARE(pmem2_map_from_existing);
    DECLARE(pmem2_get_persist_fn);
    struct pmem2_source *source = NULL;
    void *library = dlopen("libpmem2.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library || !FIND(library, pmem2_source_from_anon) || !FIND(library, pmem2_source_delete) ||
        !FIND(library, pmem2_map_from_existing) || !FIND(library, pmem2_get_persist_fn) ||
        pmem2_source_from_anon_(&source, sizeof sample))
        return;
    if (!pmem2_map_from_existing_(&map, source, sample, sizeof sample,
                                  PMEM2_GRANULARITY_CACHE_LINE))
        persist = pmem2_get_persist_fn_(map);
    pmem2_source_delete_(&source);
}

int storage_check_pmem(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_libpmem2);
    if (!persist)
        return FAIL(WEFT_E_NOT_DURABLE,
                    "persistent memory needs libpmem2, which did not load; install it");
    return 0;
}

#else

int storage_check_pmem(void)
{
    return FAIL(WEFT_E_NOT_DURABLE, "persistent memory needs libpmem2, which this build lacks; "
                                    "install its headers and build again");
}

#endif
