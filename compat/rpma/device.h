/* SPDX-License-Identifier: BSD-3-Clause */
/* What librpma asks of a device: its name, and that an address is usable before it is used. */
#ifndef RPMA_DEVICE_H
#define RPMA_DEVICE_H

#include <librpma.h>
#include <stdbool.h>
#include <weft.h>

/* The name of the RDMA device that the context selects. Empty leaves the choice to Weft. */
const char *device_name(const struct ibv_context *context);

/* Resolves an address that must be this host's if `local`, and must have a route otherwise. */
int device_find_address(const char *host, const char *port, bool local,
                        char text[WEFT_ADDRESS_SIZE]);

#endif
