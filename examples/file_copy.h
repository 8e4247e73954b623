/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What file_send and file_receive say to each other.
 *
 *     sender                            receiver
 *     connects, with a file_offer  ->   maps a new file of that length, and registers it
 *                                  <-   accepts, with its weft_remote; or rejects, with a text
 *     writes the whole file        ->   (asleep)
 *     flushes it to storage        ->   (asleep)
 *     sends an empty message       ->   gives the file its name
 *                                  <-   sends an empty message
 */
#ifndef FILE_COPY_H
#define FILE_COPY_H

#include "check.h"

#include <stdint.h>

#define FILE_OFFER_MAGIC 0x31656c6966746677 /* "wftfile1" */

struct file_offer {
    uint64_t magic;
    uint64_t length;
};

#endif
