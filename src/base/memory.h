/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that processes share, and random bytes to guard it with. */
#pragma once

#include "base/compiler.h"

size_t memory_page_size(void);

/* Returns the descriptor of a zeroed memfd whose size can never change. */
int memory_create(const char *name, size_t size);

/*
 * Maps `size` bytes of a memfd from `offset`, a multiple of the page size. The memfd may come from
 * a peer: it must be sealed and large enough, so that no access can raise SIGBUS.
 */
int memory_map(int fd, size_t offset, size_t size, bool writable, void **mapping);

/* Calls madvise() with `advice` on the whole pages between `start` and `end`. */
void memory_drop_pages(uint8_t *start, const uint8_t *end, int advice);

/* fail_errno() for mmap(), whose EAGAIN means that the limit on locked memory is reached. */
int memory_fail_to_map(const char *action);

int random_bytes(void *bytes, size_t size);
