/* SPDX-License-Identifier: BSD-3-Clause */
/* What librpma asks of a device and Weft does not: that an address is usable before it is used. */
#ifndef RPMA_DEVICE_H
#define RPMA_DEVICE_H

#include <stdbool.h>
#include <weft.h>

/* Resolves an address that must be this host's if `local`, and must have a route otherwise. */
int device_find_address(const char *host, const char *port, bool local,
                        char text[WEFT_ADDRESS_SIZE]);

#endif
