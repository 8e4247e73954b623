/* SPDX-License-Identifier: BSD-3-Clause */
/* The store, as the C library's search tree under one lock. */
#include "store.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static void *tree;

static int by_key(const void *left, const void *right)
{
    return strcmp(((const struct item *)left)->key, ((const struct item *)right)->key);
}

bool store_put(const char *key, const void *value, size_t length)
{
    size_t key_size = strlen(key) + 1;
    struct item *item = malloc(sizeof *item + length + key_size);
    if (!item)
        return false;
    item->length = length;
    memcpy(item->value, value, length);
    item->key = memcpy(item->value + length, key, key_size);

    pthread_rwlock_wrlock(&lock);
    struct item **node = tsearch(item, &tree, by_key);
    if (!node) {
        free(item);
    } else if (*node != item) {
        free(*node);
        *node = item;
    }
    pthread_rwlock_unlock(&lock);
    return node != NULL;
}

const struct item *store_hold(const char *key)
{
    pthread_rwlock_rdlock(&lock);
    struct item **node = tfind(&(struct item){ .key = key }, &tree, by_key);
    return node ? *node : NULL;
}

void store_release(void)
{
    pthread_rwlock_unlock(&lock);
}
