/* SPDX-License-Identifier: BSD-3-Clause */
/* Which RDMA device serves a network interface. It reads sysfs, and so needs no libibverbs. */
#ifndef COMPAT_RDMA_DEVICE_H
#define COMPAT_RDMA_DEVICE_H

#include <stdbool.h>

enum { RDMA_DEVICE_NAME_SIZE = 64 };

/* False if the interface has none. */
bool rdma_device_of(const char *interface, char name[RDMA_DEVICE_NAME_SIZE]);

#endif
