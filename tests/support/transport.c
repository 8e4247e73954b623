/* SPDX-License-Identifier: BSD-3-Clause */
/* The transport that this run of a test program is for, which the environment names. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

const char *transport(void)
{
    const char *name = getenv("WEFT_TRANSPORT");
    return name ? name : "shm";
}

bool transport_is(const char *name)
{
    return strcmp(transport(), name) == 0;
}

bool on_adapter(void)
{
    return transport_is("verbs");
}

const char *device_host(void)
{
    const char *host = getenv("RDMA_ADDR");
    if (!host)
        fail_at(HERE, "RDMA_ADDR must be the IPv4 address of an RDMA device; see make test-rdma");
    return host;
}

const char *own_host(void)
{
    return on_adapter() ? device_host() : LOOPBACK;
}
