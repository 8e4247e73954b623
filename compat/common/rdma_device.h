/* SPDX-License-Identifier: BSD-3-Clause */
/* Maps a network interface to its RDMA device, through sysfs and without libibverbs. */
#ifndef COMPAT_RDMA_DEVICE_H
#define COMPAT_RDMA_DEVICE_H

#include <stdbool.h>

enum { RDMA_DEVICE_NAME_SIZE = 64 };

/* False if the interface has no RDMA device. */
bool rdma_device_of(const char *interface, char name[RDMA_DEVICE_NAME_SIZE]);

#endif
