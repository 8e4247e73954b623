/* SPDX-License-Identifier: BSD-3-Clause */
/* Opens and connects ports, and checks their notifications. */
#include "fixture.h"

#include <stdlib.h>

static struct side open_unconnected(size_t size)
{
    struct side side = { .memory = aligned_alloc(PAGE, size + PAGE), .size = size };

    assert_non_null(side.memory);
    memset(side.memory, 0, size + PAGE);
    setenv("WEFT_INTERFACE", "lo", false);
    assert_ok(rma2_open(&side.port));
    assert_ok(rma2_register(side.port, side.memory, size, &side.region));
    assert_ok(rma2_get_nla(side.region, 0, &side.nla));
    return side;
}

struct side side_open(size_t size)
{
    struct side side = open_unconnected(size);

    assert_ok(rma2_connect(side.port, rma2_get_nodeid(side.port), rma2_get_vpid(side.port),
                           RMA2_CONN_DEFAULT, &side.handle));
    side.remote = side.nla;
    return side;
}

struct side side_join(struct peer *peer, size_t size)
{
    struct side side = open_unconnected(size);
    uint64_t name[] = { rma2_get_nodeid(side.port), rma2_get_vpid(side.port), side.nla };

    peer_send(peer, name, sizeof name);
    peer_receive(peer, name, sizeof name);
    assert_ok(rma2_connect(side.port, (RMA2_Nodeid)name[0], (RMA2_VPID)name[1], RMA2_CONN_DEFAULT,
                           &side.handle));
    side.remote = name[2];
    return side;
}

void side_close(struct side *side)
{
    assert_ok(rma2_close(side->port));
    free(side->memory);
}

RMA2_Notification take_notification(struct side *side, RMA2_Notification_Spec type,
                                    RMA2_Command opcode, uint8_t error, const char *file, int line)
{
    RMA2_Notification *oldest, copy;
    char text[200];

    WAIT_UNTIL(rma2_noti_probe(side->port, &oldest) != RMA2_NO_NOTI);
    assert_ok(rma2_noti_dup(oldest, &copy));
    assert_ok(rma2_noti_free(side->port, oldest));
    if (rma2_noti_get_notification_type(&copy) != type || rma2_noti_get_cmd(&copy) != opcode ||
        rma2_noti_get_error(&copy) != error) {
        rma2_noti_sdump(&copy, text, sizeof text);
        fail_at(file, line, "expected type %d, command %d, error %d; got a %s", type, opcode, error,
                text);
    }
    assert_int_equal(rma2_noti_get_remote_nodeid(&copy), rma2_handle_get_node(side->handle));
    assert_int_equal(rma2_noti_get_remote_vpid(&copy), rma2_handle_get_vpid(side->handle));
    return copy;
}

void check_transfer(RMA2_Notification notification, RMA2_NLA nla, size_t size)
{
    assert_int_equal(rma2_noti_get_local_address(&notification), nla);
    assert_int_equal(rma2_noti_get_size(&notification), size);
    assert_int_equal(rma2_noti_get_total_size(nla - 5, &notification), size + 5);
}

void expect_no_notification(struct side *side)
{
    assert_ok(rma2_post_notification(side->port, side->handle, 0, 0, REQUESTER, 0));
    expect_notification(side, REQUESTER, RMA2_NOTIFICATION_PUT, 0);
}
