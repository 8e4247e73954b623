/* SPDX-License-Identifier: BSD-3-Clause */
/* The keys and values, which all threads share. Nothing here is particular to Weft. */
#ifndef STORE_H
#define STORE_H

#include <stdbool.h>
#include <stddef.h>

struct item {
    const char *key;
    size_t length;
    char value[];
};

/* Copies the key and the value. Returns false for want of memory. */
bool store_put(const char *key, const void *value, size_t length);

/* Returns the key's item, or null. Either way, puts wait until store_release(). */
const struct item *store_hold(const char *key);
void store_release(void);

#endif
