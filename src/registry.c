/* SPDX-License-Identifier: BSD-3-Clause */
/* The registry: the only file that lists the transports and pipes. */
#include <string.h>
#include <unistd.h>

#include "base/module.h"
#include "link/link.h"
#include "pipe/shm/shm.h"
#include "pipe/tcp/tcp.h"
#include "pipe/tls/record.h"

/*
 * Every name that WEFT_TRANSPORT accepts, and their number. A name is valid even if this build
 * lacks the transport, so that one setting serves every host. A name that is not in
 * `built_in_pipes` is loaded from the module weft-NAME.so.
 */
const struct transport_list transport_names = { { "shm", "verbs", "tcp", "ucx" }, 4 };

static const struct pipe_kind *const built_in_pipes[] = { &shm_kind, &tcp_kind };

/*
 * Caches a module's table in `*loaded`. A context loads its modules when it opens, and its links
 * must not call the dynamic loader again: a link holds the context's lock, and a library's
 * constructor may be waiting for that link while it holds the loader's lock. Release and acquire
 * publish the loaded module with the pointer.
 */
static const struct pipe_kind *load_pipe_once(_Atomic(const struct pipe_kind *) *loaded,
                                              const char *name)
{
    const struct pipe_kind *kind = LOAD_ACQUIRE(*loaded);
    if (!kind && (kind = module_load(name)))
        STORE_RELEASE(*loaded, kind);
    return kind;
}

const struct pipe_kind *pipe_named(const char *name)
{
    static _Atomic(const struct pipe_kind *) modules[MAX_TRANSPORTS];
    for (size_t i = 0; i < COUNT_OF(built_in_pipes); i++)
        if (strcmp(built_in_pipes[i]->name, name) == 0)
            return built_in_pipes[i];
    for (size_t i = 0; i < transport_names.count; i++)
        if (strcmp(transport_names.names[i], name) == 0 && transport_is_pipe(name))
            return load_pipe_once(&modules[i], name);
    error_record("this build has no pipe of that name");
    return NULL;
}

const struct pipe_kind *pipe_for_keys(void)
{
    static _Atomic(const struct pipe_kind *) tls;
    return load_pipe_once(&tls, "tls");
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
    /* verbs is allowed by default, so avoid loading rdma-core on a host that has no device. */
    if (access("/dev/infiniband", F_OK) == 0)
        return module_load(name);
    error_record("this host has no RDMA device; add one, or Soft-RoCE with 'rdma link add'");
    return NULL;
}
