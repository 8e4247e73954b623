/* SPDX-License-Identifier: BSD-3-Clause */
/* The parts of posting that pools share with connections. */
#pragma once

#include "core/context.h"

int post_check_batch(const weft_op *ops, int count);

/* Checks `op` and makes its record. If `may_drop`, a buffer may be null whatever its length. */
int post_create_receive(struct context *context, const weft_op *op, bool may_drop,
                        struct op **receive);
