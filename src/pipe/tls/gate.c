/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeping OpenSSL's users clear of fork() and exit(). */
#include "pipe/tls/gate.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include "base/error.h"

#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;
static bool cleaned_up;

static void shut(void)
{
    pthread_rwlock_wrlock(&gate);
}

static void reopen(void)
{
    pthread_rwlock_unlock(&gate);
}

/* The lock knows its writer by a thread id, which the child does not have. */
static void reopen_in_child(void)
{
    gate = (pthread_rwlock_t)OPEN_GATE;
}

__attribute__((constructor)) static void watch_for_fork(void)
{
    pthread_atfork(shut, reopen, reopen_in_child);
}

static void shut_for_good(void)
{
    shut();
    cleaned_up = true;
    reopen();
}

#if OPENSSL_VERSION_MAJOR < 4

bool gate_watch_for_clean_up(void)
{
    return OPENSSL_atexit(shut_for_good);
}

#else

/* OpenSSL 4 cleans up only in its own destructor, which runs after those of its dependants. */
__attribute__((destructor)) static void shut_before_clean_up(void)
{
    shut_for_good();
}

bool gate_watch_for_clean_up(void)
{
    return true;
}

#endif

int gate_enter(void)
{
    pthread_rwlock_rdlock(&gate);
    if (LIKELY(!cleaned_up))
        return 0;
    return gate_leave(
        FAIL(WEFT_E_SYSTEM, "OpenSSL has been shut down; close contexts before the process exits"));
}

int gate_leave(int status)
{
    pthread_rwlock_unlock(&gate);
    return status;
}
