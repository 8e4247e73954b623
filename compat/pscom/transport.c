/* SPDX-License-Identifier: BSD-3-Clause */
/* Maps Weft's transports to pscom's connection types, and its connect errors to errno values. */
#include "transport.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "library.h"
#include "settings.h"

enum { SHM, VERBS, UCX, TCP, TRANSPORTS }; /* in order of preference among equals */

static const struct transport {
    const char *name;
    pscom_con_type_t type;
    const char *setting;
    int priority; /* the default; 0 is off */
} transports[] = {
    [SHM] = { "shm", PSCOM_CON_TYPE_SHM, "PSP_SHM", 1 },
    [VERBS] = { "verbs", PSCOM_CON_TYPE_OPENIB, "PSP_OPENIB", 1 },
    [UCX] = { "ucx", PSCOM_CON_TYPE_UCP, "PSP_UCP", 0 },
    [TCP] = { "tcp", PSCOM_CON_TYPE_TCP, "PSP_TCP", 1 },
};

static int set_priorities[TRANSPORTS]; /* stored by transport_settings() */

/* Writes the names, highest priority first, and zeroes `priorities` on the way. */
static const char *write_list(int priorities[TRANSPORTS], char list[TRANSPORT_LIST_SIZE])
{
    char *end = list;

    for (*end = '\0';;) {
        size_t best = 0;
        for (size_t i = 1; i < TRANSPORTS; i++)
            best = priorities[i] > priorities[best] ? i : best;
        if (!priorities[best])
            return list;
        priorities[best] = 0;
        if (end != list)
            *end++ = ',';
        end = stpcpy(end, transports[best].name);
    }
}

const char *transport_settings(char list[TRANSPORT_LIST_SIZE])
{
    int priorities[TRANSPORTS];
    bool chosen = false;

    for (size_t i = 0; i < TRANSPORTS; i++) {
        set_priorities[i] = priorities[i] =
            settings_number(transports[i].setting, transports[i].priority);
        chosen |= priorities[i] != transports[i].priority;
    }
    if (!chosen)
        return NULL;
    return *write_list(priorities, list) ? list : ","; /* to Weft, "" would mean the default */
}

const char *transport_masked(uint64_t mask, char list[TRANSPORT_LIST_SIZE])
{
    int allowed[TRANSPORTS];
    bool all = true;

    for (size_t i = 0; i < TRANSPORTS; i++) {
        allowed[i] = (mask & TYPE_BIT(transports[i].type)) != 0;
        all = all && allowed[i];
    }
    return all ? NULL : write_list(allowed, list);
}

static bool is_allowed(size_t transport, uint64_t mask)
{
    return set_priorities[transport] && mask & TYPE_BIT(transports[transport].type);
}

/*
 * Whether a peer on this node can be reached without an adapter. That takes TCP as a fallback,
 * because shm may not reach a peer in a container.
 */
static bool neighbours_use_shm(uint64_t mask)
{
    return is_allowed(SHM, mask) && is_allowed(TCP, mask) &&
           set_priorities[SHM] >= set_priorities[VERBS] && !getenv("WEFT_TRANSPORT");
}

/* Tests for /dev/infiniband, because asking Weft would load every transport's library. */
bool transport_may_be_adapter(uint64_t mask, bool same_node)
{
    return is_allowed(VERBS, mask) && !(same_node && neighbours_use_shm(mask)) &&
           access("/dev/infiniband", F_OK) == 0;
}

pscom_con_type_t transport_type(const char *name)
{
    for (size_t i = 0; i < TRANSPORTS; i++)
        if (strcmp(name, transports[i].name) == 0)
            return transports[i].type;
    return PSCOM_CON_TYPE_TCP; /* such as the encrypted TCP transport */
}

int transport_errno(int status)
{
    switch (status) {
    case WEFT_E_IN_USE:
        return EADDRINUSE;
    case WEFT_E_ADDRESS:
        return EINVAL;
    case WEFT_E_NO_MEMORY:
        return ENOMEM;
    case WEFT_E_NO_FILES:
        return EMFILE;
    case WEFT_E_REFUSED:
    case WEFT_E_DENIED:
    case WEFT_E_REJECTED:
        return ECONNREFUSED;
    case WEFT_E_UNREACHABLE:
        return EHOSTUNREACH;
    case WEFT_E_TIMEOUT:
        return ETIMEDOUT;
    case WEFT_E_NO_TRANSPORT:
        return ENOPROTOOPT;
    case WEFT_E_PROTOCOL:
        return EPROTO;
    default:
        return EIO;
    }
}
