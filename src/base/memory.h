/* SPDX-License-Identifier: BSD-3-Clause */
/* Memory that processes share, and random bytes to guard it with. */
#pragma once

#include "base/compiler.h"

size_t memory_page_size(void);

/* Returns the descriptor of a zeroed memfd whose size can never change. */
int memory_create(const char *name, size_t size);

/*
 * Maps `size` bytes of a memfd, from the page at `offset`. One from a peer is safe to touch too: it
 * is checked to be sealed and large enough, so no access can raise SIGBUS.
 */
int memory_map(int fd, size_t offset, size_t size, bool writable, void **mapping);

/* Gives back the pages that lie wholly between the two, by madvise() with `advice`. */
void memory_drop_pages(uint8_t *start, const uint8_t *end, int advice);

/* As fail_errno(), for mmap(), whose EAGAIN means the limit on locked memory. */
int memory_fail_to_map(const char *action);

int random_bytes(void *bytes, size_t size);
