/* SPDX-License-Identifier: BSD-3-Clause */
/* Converts between CCI's URIs and Weft's addresses. */
#ifndef CCI_URI_H
#define CCI_URI_H

#include "device.h"

#include <netdb.h>
#include <weft.h>

enum { DIAL_ADDRESS_SIZE = NI_MAXHOST + sizeof "[]:65535" };

/* Reads a decimal number, or a hexadecimal one after "0x". Returns its end, or null on error. */
const char *read_number(const char *text, uint32_t *number);

/* Listens at `service` or, if that is null, at the device's default. `*uri` is from malloc(). */
int uri_listen(const struct device *device, const char *service, weft_queue *queue, char **uri);

/* The address by which an endpoint of `device` reaches `uri`. */
int uri_to_address(const struct device *device, const char *uri, char address[DIAL_ADDRESS_SIZE]);

#endif
