/* SPDX-License-Identifier: BSD-3-Clause */
/* The file that CCI_CONFIG names. */
#ifndef CCI_CONFIG_H
#define CCI_CONFIG_H

#include "device.h"

/* Adds a device for each section that this host can use. Prints errors with file and line. */
int config_read(const char *path, const struct ifaddrs *interfaces, struct device_list *list);

#endif
