/* SPDX-License-Identifier: BSD-3-Clause */
/* The lock that keeps calls into OpenSSL from overlapping fork() and exit(). */
#include "pipe/tls/gate.h"

#include <openssl/crypto.h>
#include <pthread.h>

#include "base/error.h"

#define OPEN_GATE PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP

static pthread_rwlock_t gate = OPEN_GATE;
static bool cleaned_up;

static void gate_lock(void)
{
    pthread_rwlock_wrlock(&gate);
}

static void gate_unlock(void)
{
    pthread_rwlock_unlock(&gate);
}

/* The child cannot unlock: the lock records its writer's thread id, which differs in the child. */
static void gate_reset_in_child(void)
{
    gate = (pthread_rwlock_t)OPEN_GATE;
}

__attribute__((constructor)) static void install_gate_fork_hooks(void)
{
    pthread_atfork(gate_lock, gate_unlock, gate_reset_in_child);
}

static void gate_close_permanently(void)
{
    gate_lock();
    cleaned_up = true;
    gate_unlock();
}

#if OPENSSL_VERSION_MAJOR < 4

bool gate_watch_for_clean_up(void)
{
    return OPENSSL_atexit(gate_close_permanently);
}

#else

/* OpenSSL 4 cleans up only in its own destructor, which runs after this module's destructor. */
__attribute__((destructor)) static void gate_close_before_clean_up(void)
{
    gate_close_permanently();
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
