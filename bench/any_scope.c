/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded into Open MPI, which asks for a provider that also reaches other hosts. Without that
 * hint, it can be measured on libfabric's shm provider.
 */
#include <dlfcn.h>
#include <rdma/fabric.h>

__attribute__((visibility("default"))) int fi_getinfo(uint32_t version, const char *node,
                                                      const char *service, uint64_t flags,
                                                      const struct fi_info *hints,
                                                      struct fi_info **info)
{
    __typeof__(fi_getinfo) *real = dlsym(RTLD_NEXT, "fi_getinfo");

    if (hints)
        ((struct fi_info *)hints)->caps &= ~(FI_LOCAL_COMM | FI_REMOTE_COMM);
    return real(version, node, service, flags, hints, info);
}
