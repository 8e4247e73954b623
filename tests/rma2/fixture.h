/* SPDX-License-Identifier: BSD-3-Clause */
/* The steps that librma2's tests share. */
#ifndef TESTS_RMA2_FIXTURE_H
#define TESTS_RMA2_FIXTURE_H

#include "harness.h"

#include <rma2.h>

#define PAGE (4 * KIB)
#define LARGEST (8 * MIB)

#define NONE RMA2_NO_NOTIFICATION
#define REQUESTER RMA2_REQUESTER_NOTIFICATION
#define RESPONDER RMA2_RESPONDER_NOTIFICATION
#define COMPLETER RMA2_COMPLETER_NOTIFICATION
#define ALL RMA2_ALL_NOTIFICATIONS

#define assert_error(call, error) assert_int_equal((int)(call), error)
#define assert_ok(call) assert_error(call, RMA2_SUCCESS)

/* A port with one region of zeroed pages, and a handle to another side or to itself. */
struct side {
    RMA2_Port port;
    RMA2_Handle handle;
    RMA2_Region *region;
    uint8_t *memory; /* an unregistered page follows it */
    size_t size;
    RMA2_NLA nla, remote;
};

/* On loopback, unless WEFT_INTERFACE is set. The side is connected to itself. */
struct side side_open(size_t size);

/* As side_open(), but connected to the side that `peer` opens with this call. */
struct side side_join(struct peer *peer, size_t size);

void side_close(struct side *side);

/* Takes and frees the next notification, which must have these fields. Returns a copy. */
#define expect_notification(side, type, opcode, error)                                             \
    take_notification(side, type, opcode, error, HERE)
RMA2_Notification take_notification(struct side *side, RMA2_Notification_Spec type,
                                    RMA2_Command opcode, uint8_t error, const char *file, int line);

/* As expect_notification(), for a successful put or get of `size` bytes at the local `nla`. */
#define expect_transfer(side, type, opcode, nla, size)                                             \
    check_transfer(expect_notification(side, type, opcode, 0), nla, size)
void check_transfer(RMA2_Notification notification, RMA2_NLA nla, size_t size);

/* Makes a round trip to the peer, and checks that no other notification precedes its end. */
void expect_no_notification(struct side *side);

#endif
