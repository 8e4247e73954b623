/* SPDX-License-Identifier: BSD-3-Clause */
/* The stand-ins. Those of libc's own functions that allocate, such as strdup(), call them too. */
#include "shortage.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness.h"

static _Atomic(struct shortage *) in_force;

void shortage_impose(struct shortage *shortage)
{
    in_force = shortage;
}

/* TSan would call the stand-ins before it can run instrumented code. */
#if !UNDER_TSAN

#if UNDER_ASAN
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
#define UNCHECKED __attribute__((no_sanitize("address", "undefined")))
#define STAND_IN __attribute__((visibility("default"))) UNCHECKED
#define MUST_FAIL must_fail(__builtin_return_address(0))

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t nmemb, size_t size);
void *REAL(realloc)(void *ptr, size_t size);
void *REAL(memalign)(size_t alignment, size_t size);

/* ASan gives up if libc fails it, so there only Weft's own calls count. */
static bool is_exempt(const void *caller)
{
    Dl_info code;
    return UNDER_ASAN && !(dladdr(caller, &code) && strstr(code.dli_fname, "libweft"));
}

UNCHECKED static bool must_fail(const void *caller)
{
    struct shortage *shortage = in_force;
    if (!shortage || is_exempt(caller))
        return false;
    long allowance = shortage->allowance--;
    if (allowance > 0 || (allowance < 0 && !shortage->lasting))
        return false;
    shortage->struck = true;
    errno = ENOMEM;
    return true;
}

STAND_IN void *malloc(size_t size)
{
    return MUST_FAIL ? NULL : REAL(malloc)(size);
}

STAND_IN void *calloc(size_t nmemb, size_t size)
{
    return MUST_FAIL ? NULL : REAL(calloc)(nmemb, size);
}

STAND_IN void *aligned_alloc(size_t alignment, size_t size)
{
    return MUST_FAIL ? NULL : REAL(memalign)(alignment, size);
}

STAND_IN void *realloc(void *ptr, size_t size)
{
    return MUST_FAIL ? NULL : REAL(realloc)(ptr, size);
}

STAND_IN void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    if (MUST_FAIL)
        return MAP_FAILED;
    return (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
}

#endif
