/* SPDX-License-Identifier: BSD-3-Clause */
/* The invariants of a connection's events. They hold whatever the peer does. */
#include "ledger.h"

#include <ctype.h>
#include <sanitizer/asan_interface.h>

static struct entry *oldest(const struct ledger *ledger)
{
    REQUIRE(ledger->ended < ledger->posted);
    return &ledger->entries[ledger->ended % LEDGER_SIZE];
}

static void end_oldest(struct ledger *ledger)
{
    block_take_back(&oldest(ledger)->memory);
    ledger->ended++;
}

static void end_silent_before(struct ledger *ledger, uint64_t id)
{
    while (ledger->ended < id) {
        REQUIRE(oldest(ledger)->flags & WEFT_SILENT);
        end_oldest(ledger);
    }
}

void lane_post(struct lane *lane, weft_op *op, struct block memory)
{
    struct ledger *ledger = op->type == WEFT_RECV ? &lane->receives : &lane->sends;
    op->id = ledger->posted;
    int result = ledger->posted - ledger->ended < LEDGER_SIZE ? weft_post(lane->conn, op, 1) : 0;
    lane->refusals += result == WEFT_E_AGAIN;
    if (result != 1) {
        block_take_back(&memory);
        return;
    }
    if (op->flags & WEFT_COPY)
        block_take_back(&memory);
    struct entry *entry = &ledger->entries[ledger->posted++ % LEDGER_SIZE];
    *entry = (struct entry){ .type = op->type, .flags = op->flags, .memory = memory };
    for (uint32_t i = 0; i < op->count; i++)
        entry->length += op->buffers[i].length;
}

void lane_cancel(struct lane *lane)
{
    struct ledger *ledger = &lane->receives;
    uint64_t id = ledger->posted - min_size(choose(8), ledger->posted - ledger->ended);
    struct entry *entry = &ledger->entries[id % LEDGER_SIZE];
    int status = weft_cancel(lane->conn, id);
    if (status < 0) {
        REQUIRE(status == (lane->has_pool ? WEFT_E_STATE : WEFT_E_TOO_LATE));
        return;
    }
    REQUIRE(!lane->has_pool && id < ledger->posted && entry->cancel == CANCEL_NONE);
    entry->cancel = CANCEL_MADE;
    block_take_back(&entry->memory);
}

/* Chooses to place the message, drop a part of it, give too little room, defer it, or refuse it. */
int lane_place(weft_placement *placement, void *unused)
{
    struct lane *lane = placement->user;
    struct ledger *ledger = &lane->receives;
    size_t length = placement->flags & WEFT_WRITTEN ? 0 : placement->length;
    (void)unused;
    REQUIRE(placement->conn == lane->conn && !lane->closed);
    REQUIRE(placement->head_length == min_size(length, WEFT_HEAD_SIZE));
    if (ledger->posted - ledger->ended == LEDGER_SIZE)
        return WEFT_E_AGAIN;
    if (rarely())
        return rarely() ? WEFT_E_REJECTED : WEFT_E_AGAIN;
    length -= length && rarely() && rarely();
    size_t kept = rarely() ? min_size(choose_length(), length) : length;
    struct block memory = block_lend(kept, USE_WRITE);
    size_t first = choose(2);
    placement->buffers[first] = (weft_buffer){ .data = memory.data, .length = kept };
    placement->buffers[!first] = (weft_buffer){ .length = length - kept };
    placement->id = ledger->posted;
    ledger->entries[ledger->posted++ % LEDGER_SIZE] =
        (struct entry){ .type = WEFT_RECV, .length = length, .memory = memory };
    return 2;
}

/*
 * True if the connection may survive this operation's failure. After an attack any status may,
 * since an attacker can forge a status, or change the version in a hello.
 */
static bool may_outlive(const struct entry *entry, int status)
{
    return entry->flags & WEFT_MAY_FAIL &&
           (attacked || (wire_version != WIRE_OLDEST_VERSION && status != WEFT_E_CANCELLED));
}

static void check_operation(struct lane *lane, const weft_event *event)
{
    REQUIRE(!lane->closed && event->id >= lane->sends.ended);
    end_silent_before(&lane->sends, event->id);
    const struct entry *entry = oldest(&lane->sends);
    REQUIRE(event->type == entry->type);
    if (event->status == WEFT_OK) {
        REQUIRE(lane->connected && !lane->failed);
        REQUIRE(event->length == entry->length && !(entry->flags & WEFT_SILENT));
    }
    lane->failed |= event->status != WEFT_OK && !may_outlive(entry, event->status);
    end_oldest(&lane->sends);
}

static void check_receive(struct lane *lane, const weft_event *event)
{
    bool filled = event->status == WEFT_OK && !(event->flags & WEFT_WRITTEN);
    REQUIRE(event->status != WEFT_OK || lane->connected);
    REQUIRE(event->status == WEFT_E_CANCELLED || !lane->closed);
    if (lane->pool) {
        REQUIRE(!filled || ((const char *)event->data)[event->length] == '\0');
        REQUIRE(weft_pool_release(lane->pool, event->data) == 0);
        return;
    }
    struct ledger *ledger = &lane->receives;
    struct entry *entry = &ledger->entries[event->id % LEDGER_SIZE];
    REQUIRE(event->id >= ledger->ended && event->id < ledger->posted);
    if (entry->cancel == CANCEL_MADE) {
        REQUIRE(event->status == WEFT_E_CANCELLED);
        entry->cancel = CANCEL_REPORTED;
    } else {
        REQUIRE(event->id == ledger->ended && (!filled || event->length <= entry->length));
        end_oldest(ledger);
    }
    while (ledger->ended < ledger->posted && oldest(ledger)->cancel == CANCEL_REPORTED)
        end_oldest(ledger);
}

static void check_room(struct lane *lane)
{
    REQUIRE(lane->has_depth_bytes && !lane->closed && lane->refusals);
    lane->refusals--;
}

/* These texts must be printable, because a peer can influence them and programs print them. */
static void check_texts(weft_conn *conn)
{
    weft_conn_info info = { .size = sizeof info };
    REQUIRE(weft_conn_query(conn, &info) == 0);
    for (const char *letter = info.why; *letter; letter++)
        REQUIRE(isprint((unsigned char)*letter));
    for (const char *letter = info.reason; *letter; letter++)
        REQUIRE(isprint((unsigned char)*letter));
}

void check_private_data_of(const weft_event *event)
{
    REQUIRE(event->length <= WEFT_MAX_PRIVATE_DATA);
    REQUIRE(!__asan_region_is_poisoned(event->data, event->length));
}

static void check_connection_event(struct lane *lane, const weft_event *event)
{
    REQUIRE(!lane->closed);
    check_private_data_of(event);
    check_texts(lane->conn);
    if (event->type == WEFT_CONNECTED) {
        REQUIRE(!lane->connected && event->status == WEFT_OK);
        lane->connected = true;
    } else {
        end_silent_before(&lane->sends, lane->sends.posted);
        lane->closed = true;
    }
}

void lane_check_event(struct lane *lane, const weft_event *event)
{
    REQUIRE(event->conn == lane->conn);
    REQUIRE(event->status == WEFT_OK || status_is_error(event->status));
    REQUIRE(event->status != WEFT_E_PROTOCOL || attacked);
    if (event->type == WEFT_RECV)
        check_receive(lane, event);
    else if (event->type == WEFT_ROOM)
        check_room(lane);
    else if (event->type < WEFT_REQUEST)
        check_operation(lane, event);
    else
        check_connection_event(lane, event);
}

bool lane_is_over(const struct lane *lane)
{
    return lane->closed && lane->receives.ended == lane->receives.posted;
}

void lane_close(struct lane *lane)
{
    REQUIRE(weft_conn_close(lane->conn) == 0);
    lane->conn = NULL;
    while (lane->sends.ended < lane->sends.posted)
        end_oldest(&lane->sends);
    while (lane->receives.ended < lane->receives.posted)
        end_oldest(&lane->receives);
}
