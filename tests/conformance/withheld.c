/* SPDX-License-Identifier: BSD-3-Clause */
/* The `withheld_rights` of a connection. */
#include "fixture.h"

static const struct access {
    uint32_t type, right;
} accesses[] = {
    { WEFT_READ, WEFT_ALLOW_READ },           { WEFT_WRITE, WEFT_ALLOW_WRITE },
    { WEFT_ATOMIC_WRITE, WEFT_ALLOW_WRITE },  { WEFT_FETCH_ADD, WEFT_ALLOW_ATOMIC },
    { WEFT_COMPARE_SWAP, WEFT_ALLOW_ATOMIC },
};

/* Each access that changes memory stores `value` in a word of zeroes. */
static void try_access(weft_conn *conn, uint32_t type, weft_remote remote, uint64_t value,
                       uint32_t flags, int status)
{
    POST(conn, .type = type, .flags = flags, .remote = remote, .operand = value,
         .buffers = &(weft_buffer){ &value, sizeof value }, .count = type != WEFT_ATOMIC_WRITE);
    expect((int)type, status);
}

/* The last access has no WEFT_MAY_FAIL, and so ends the connection. */
static void try_each_access(weft_conn *conn, weft_remote remote, const struct access *last)
{
    for (const struct access *access = accesses; access < accesses + COUNT_OF(accesses); access++) {
        bool is_withheld = access->right == last->right;
        try_access(conn, access->type, remote, is_withheld, WEFT_MAY_FAIL,
                   is_withheld ? WEFT_E_RIGHTS : WEFT_OK);
    }
    assert_int_equal(conn_info(conn).direct, 0);
    try_access(conn, last->type, remote, 1, 0, WEFT_E_RIGHTS);
}

/* me.conn withholds nothing, shares its link with the other connections, and maps the region. */
static void withhold_each_right(bool is_target)
{
    struct area area = { 0 };
    if (is_target) {
        area = area_new(8, ALLOW_ALL, NULL);
        peer_send(me.peer, &area.remote, sizeof area.remote);
    } else {
        peer_receive(me.peer, &area.remote, sizeof area.remote);
        warm_up(me.conn, area.remote);
    }
    for (size_t i = 0; i < COUNT_OF(accesses); i++) {
        weft_conn *conn =
            establish(OPTIONS(conn, .withheld_rights = is_target ? accesses[i].right : 0));
        exchange_messages(conn);
        if (!is_target)
            try_each_access(conn, area.remote, &accesses[i]);
        assert_ptr_equal(expect(WEFT_CLOSED, WEFT_E_RIGHTS).conn, conn);
        if (is_target)
            assert_filled(area.data, 8, 0);
        meet("refused");
        if (!is_target) {
            uint64_t before = conn_info(me.conn).direct;
            try_access(me.conn, accesses[i].type, area.remote, 0, 0, WEFT_OK);
            assert_int_equal(conn_info(me.conn).direct - before, expects_direct_access());
        }
    }
}

static void a_listener_can_withhold_each_right(void)
{
    withhold_each_right(!me.is_client);
}

static void a_dialler_can_withhold_each_right(void)
{
    withhold_each_right(me.is_client);
}

static void the_side_that_withholds_keeps_its_own_rights(void)
{
    struct area area = share(8, ALLOW_ALL);
    weft_conn *conn = establish(OPTIONS(conn, .withheld_rights = me.is_client ? ALLOW_ALL : 0));
    if (!me.is_client)
        return;
    warm_up(conn, area.remote);
    for (size_t i = 0; i < COUNT_OF(accesses); i++)
        try_access(conn, accesses[i].type, area.remote, 0, 0, WEFT_OK);
}

static void only_the_rights_of_access_can_be_withheld(void)
{
    weft_conn *conn;
    assert_error(
        weft_conn_open(me.queue, OPTIONS(conn, .withheld_rights = WEFT_ALLOW_DURABLE), &conn),
        WEFT_E_INVALID, "'withheld_rights'");
}

int main(void)
{
    const struct CMUnitTest anywhere[] = { SOLO_TEST(only_the_rights_of_access_can_be_withheld) };
    struct CMUnitTest over_links[] = {
        REGION_TESTS(a_listener_can_withhold_each_right),
        REGION_TESTS(a_dialler_can_withhold_each_right),
        REGION_TESTS(the_side_that_withholds_keeps_its_own_rights),
    };
    int failed = cmocka_run_group_tests(anywhere, NULL, NULL);
    return failed + run_link_tests(over_links, "an adapter cannot withhold rights");
}
