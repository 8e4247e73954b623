/* SPDX-License-Identifier: BSD-3-Clause */
/* Recording a link's failure in the middle of its work, where the link cannot be freed. */
#include "link/link.h"

int link_violation(const char *what)
{
    return FAIL(WEFT_E_PROTOCOL, "the peer broke Weft's protocol: %s", what);
}

void link_fail_later(struct link *link, int status)
{
    if (link->pending_error)
        return;
    link->pending_error = status;
    link->blocked = link->pending = true;
    text_copy(link->route->failure, sizeof link->route->failure, weft_last_error());
    pipe_schedule(link->pipe);
}
