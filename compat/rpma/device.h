/* SPDX-License-Identifier: BSD-3-Clause */
/* Device names, and the address checks that librpma makes through its device. */
#ifndef RPMA_DEVICE_H
#define RPMA_DEVICE_H

#include <librpma.h>
#include <stdbool.h>
#include <weft.h>

/* The name of the RDMA device that the context selects, or "" to let Weft choose. */
const char *device_name(const struct ibv_context *context);

/*
 * Resolves host and port to Weft's address text. The address must be one of this host's if `local`,
 * and must have a route otherwise.
 */
int device_find_address(const char *host, const char *port, bool local,
                        char text[WEFT_ADDRESS_SIZE]);

#endif
