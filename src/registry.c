/* SPDX-License-Identifier: BSD-3-Clause */
/* The one file that knows which transports and pipes exist. */
#include <string.h>
#include <unistd.h>

#include "base/module.h"
#include "link/link.h"
#include "pipe/shm/shm.h"
#include "pipe/tcp/tcp.h"
#include "pipe/tls/record.h"

/* Names that this build lacks are still valid, so that one setting serves every host. */
const struct transport_list transport_names = { { "shm", "verbs", "tcp", "ucx" }, 4 };

static const struct pipe_kind *const pipes[] = { &shm_kind, &tcp_kind };

/*
 * A context loads its modules as it opens. Its links must not call the loader again: they hold the
 * context's lock, and a library's constructor may hold the loader's while it waits for them.
 */
static const struct pipe_kind *load_once(_Atomic(const struct pipe_kind *) *loaded,
                                         const char *name)
{
    const struct pipe_kind *kind = LOAD_ACQUIRE(*loaded);
    if (!kind && (kind = module_load(name)))
        STORE_RELEASE(*loaded, kind);
    return kind;
}

const struct pipe_kind *pipe_named(const char *name)
{
    static _Atomic(const struct pipe_kind *) ucx;
    for (size_t i = 0; i < COUNT_OF(pipes); i++)
        if (strcmp(pipes[i]->name, name) == 0)
            return pipes[i];
    if (strcmp(name, "ucx") == 0)
        return load_once(&ucx, name);
    error_record("this build has no pipe of that name");
    return NULL;
}

const struct pipe_kind *pipe_for_keys(void)
{
    static _Atomic(const struct pipe_kind *) tls;
    return load_once(&tls, "tls");
}

bool pipe_peer_has_key(uint8_t first_byte)
{
    return tls_can_begin_with(first_byte);
}

bool transport_keeps_secrets(const char *name)
{
    return strcmp(name, shm_kind.name) == 0 || strcmp(name, tcp_kind.name) == 0;
}

int transport_check_encryption(const struct settings *settings, const char **summary)
{
    const struct pipe_kind *kind = pipe_for_keys();
    if (!kind)
        return FAIL(WEFT_E_UNSUPPORTED, "a key needs TLS, but %s", weft_last_error());
    *summary = kind->summary;
    return kind->check(settings);
}

int transport_check_kernel_encryption(void)
{
    return pipe_for_keys()->check_offload();
}

bool transport_is_pipe(const char *name)
{
    return strcmp(name, "verbs") != 0;
}

bool transport_is_local(const char *name)
{
    return strcmp(name, shm_kind.name) == 0;
}

const struct transport_ops *transport_named(const char *name)
{
    if (transport_is_pipe(name))
        return pipe_named(name) ? &link_transport : NULL;
    /* It is allowed by default, so a host without a device is spared loading rdma-core. */
    if (access("/dev/infiniband", F_OK) == 0)
        return module_load(name);
    error_record("this host has no RDMA device; add one, or Soft-RoCE with 'rdma link add'");
    return NULL;
}
