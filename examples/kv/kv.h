/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The protocol of the key-value server. A request is one message: a key alone to get its value, or
 * a key, a zero byte and a value to put that. Replies come in the order of the requests. Each has
 * an enum result as its immediate and, for a get, the value as its data.
 */
#ifndef KV_H
#define KV_H

enum { LONGEST_REQUEST = (10 << 20) + 1024 }; /* 10 MiB for the value, and 1 KiB for its key */

enum result { DONE = 1, NO_SUCH_KEY, NO_MEMORY };

#endif
