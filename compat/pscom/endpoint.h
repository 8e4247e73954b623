/* SPDX-License-Identifier: BSD-3-Clause */
/* Endpoint strings, "host:port[@name]". No function here needs the lock. */
#ifndef PSCOM_ENDPOINT_H
#define PSCOM_ENDPOINT_H

#include <pscom.h>
#include <stdbool.h>
#include <weft.h>

/* Sets the node, port and name of `info` from "host:port[@name]". May block. */
bool endpoint_parse(const char *text, pscom_con_info_t *info);

/* Writes "a.b.c.d:port", and returns `address`. */
const char *endpoint_address(const pscom_con_info_t *info, char address[WEFT_ADDRESS_SIZE]);

/* Sets the name, truncated or zero-padded to the size of the field. */
void endpoint_set_name(pscom_con_info_t *info, const char *name);

#endif
