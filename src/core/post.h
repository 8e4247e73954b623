/* SPDX-License-Identifier: BSD-3-Clause */
/* The checks of posting that pools share with connections. */
#pragma once

#include "core/context.h"

int post_check_batch(const weft_op *ops, int count);
int post_create_receive(struct context *context, const weft_op *wanted, struct op **receive);
