/* SPDX-License-Identifier: BSD-3-Clause */
/* Checking a receive for a pool. A connection's receives are checked inline, in api/post.c. */
#include "core/validate.h"

int validate_pool_receive(struct context *context, const weft_op *op, bool may_drop,
                          struct op **receive)
{
    struct work_request wr;
    if (op->type != WEFT_RECV)
        return FAIL(WEFT_E_INVALID, "a pool takes receives only");
    int status = read_op(&wr, op, WEFT_RECV, false);
    wr.may_drop = may_drop;
    if (status == 0)
        status = check_work_request(context, &wr, false);
    if (status == 0)
        status = op_cache_reserve(&context->ops);
    if (status < 0)
        return status;
    *receive = op_take_with_buffers(&context->ops, &wr);
    return *receive ? 0 : WEFT_E_NO_MEMORY;
}
