/* SPDX-License-Identifier: BSD-3-Clause */
/* Resolving a host name to dial, without blocking. */
#pragma once

#include "base/address.h"
#include "base/job.h"

struct lookup;

/* If `status` is negative, weft_last_error() has its text. */
typedef void lookup_done(void *user, int status, const struct endpoints *endpoints);

/* `done` is called from the loop, unless the lookup is abandoned first. */
int lookup_start(struct jobs *jobs, const struct address *address, lookup_done *done, void *user,
                 struct lookup **lookup);

/* Makes sure that `done` is not called. Null is harmless. */
void lookup_abandon(struct lookup *lookup);
