/* SPDX-License-Identifier: BSD-3-Clause */
/* Resolving a host name to dial, without blocking. */
#pragma once

#include "base/address.h"
#include "base/job.h"

struct lookup;

/* With a negative `status`, its text has been recorded. */
typedef void lookup_done(void *user, int status, const struct endpoints *endpoints);

/* `done` is called from the loop, unless the lookup is abandoned first. */
int lookup_start(struct jobs *jobs, const struct address *address, lookup_done *done, void *user,
                 struct lookup **lookup);

/* Null is harmless. */
void lookup_abandon(struct lookup *lookup);
