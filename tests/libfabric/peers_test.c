/* SPDX-License-Identifier: BSD-3-Clause */
/* Connections between processes: first sends, crossed dials, closing, deaths; connected endpoints.
 */
#include "fixture.h"

#include <stdio.h>
#include <unistd.h>
#include <weft.h>

static struct node node;

static void sleep_until_told(struct peer *test, void *unused)
{
    char got[4];

    (void)unused;
    node_open_with(&node, test);
    peer_await(test, "sent");
    ok(fi_recv(node.ep, got, sizeof got, NULL, 0, got));
    expect_completion(node.rx, got);
    assert_string_equal(got, "hey");
    node_close(&node);
}

static void a_first_send_is_delivered_to_a_peer_that_makes_no_call(void)
{
    struct peer *peer = peer_start(sleep_until_told, NULL);
    const struct fi_msg msg = { &(struct iovec){ (char[]){ "hey" }, 4 }, NULL, 1, 0, &node };

    node_open_with(&node, peer);
    ok(fi_sendmsg(node.ep, &msg, FI_DELIVERY_COMPLETE));
    expect_completion(node.tx, &node);
    peer_tell(peer, "sent");
    peer_finish(peer);
    node_close(&node);
}

static void count_link(const weft_stat *row, void *count)
{
    *(int *)count += row->kind == WEFT_STAT_LINK && row->connections;
}

static int links_in_use(void)
{
    int count = 0;

    assert_int_equal(weft_inspect(getpid(), count_link, &count), 1);
    return count;
}

static void dial_at_once(struct peer *other, void *unused)
{
    (void)unused;
    for (int round = 0; round < 30; round++) {
        node_open_with(&node, other);
        peer_meet(other, "ready");
        for (uint64_t i = 0; i < 10; i++)
            ok(fi_injectdata(node.ep, NULL, 0, i, 0));
        for (uint64_t i = 0; i < 10; i++) {
            ok(fi_recv(node.ep, NULL, 0, NULL, 0, NULL));
            assert_int_equal(expect_completion(node.rx, NULL).data, i);
        }
        WAIT_UNTIL(links_in_use() == 1);
        peer_meet(other, "counted");
        node_close(&node);
    }
}

static void first_sends_that_cross_keep_their_order_and_share_one_link(void)
{
    struct peer *peer = peer_start(dial_at_once, NULL);

    dial_at_once(peer, NULL);
    peer_finish(peer);
}

enum { LAST_WORDS = 1000 };

static void inject_and_leave(struct peer *test, void *unused)
{
    static char message[KIB];

    (void)unused;
    node_open_with(&node, test);
    for (uint64_t i = 0; i < LAST_WORDS; i++)
        POST(fi_injectdata(node.ep, message, KIB, i, 0));
    node_close(&node);
}

static void closing_delivers_what_was_injected(void)
{
    struct peer *peer = peer_start(inject_and_leave, NULL);
    char got[KIB];

    node_open_with(&node, peer);
    peer_finish(peer);
    for (uint64_t i = 0; i < LAST_WORDS; i++) {
        ok(fi_recv(node.ep, got, KIB, NULL, 0, got));
        assert_int_equal(expect_completion(node.rx, got).data, i);
    }
    node_close(&node);
}

static void offer_and_await_death(struct peer *test, void *unused)
{
    static char large[MIB];

    (void)unused;
    node_open_with(&node, test);
    ok(fi_tsend(node.ep, large, MIB, NULL, 0, 1, NULL));
    ok(fi_tinject(node.ep, NULL, 0, 0, 2));
    await_death();
}

static void restart_at_port(struct peer *test, void *unused)
{
    char port[8];

    (void)unused;
    peer_receive(test, port, sizeof port);
    node_prepare(&node, FI_EP_RDM, port);
    node_open_endpoint(&node, node.info);
    ok(fi_recv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, NULL));
    peer_tell(test, "restarted");
    expect_completion(node.rx, NULL);
    node_close(&node);
}

static void a_killed_peer_fails_what_needs_it_and_can_restart(void)
{
    static char large[MIB];
    char port[8] = "";
    struct sockaddr_in name;

    network_isolate(); /* so that no other process takes the dead peer's port */
    struct peer *peer = peer_start(offer_and_await_death, NULL);
    struct peer *successor = peer_start(restart_at_port, NULL);
    node_open_with(&node, peer);
    ok(fi_trecv(node.ep, NULL, 0, NULL, 0, 2, 0, NULL));
    expect_completion(node.rx, NULL);
    ok(fi_trecv(node.ep, NULL, 0, NULL, FI_ADDR_UNSPEC, 3, 0, NULL));
    ok(fi_trecv(node.ep, NULL, 0, NULL, 0, 3, 0, &node));
    ok(fi_send(node.ep, large, MIB, NULL, 0, large));
    peer_kill(peer);

    expect_error(node.tx, large, FI_ECONNRESET);
    expect_error(node.rx, &node, FI_ECONNRESET);
    for (uint64_t tag = 1; tag <= 2; tag++) { /* its offer is void, and nothing else will come */
        ok(fi_trecv(node.ep, large, MIB, NULL, 0, tag, 0, large));
        expect_error(node.rx, large, FI_ECONNRESET);
    }
    expect_nothing(node.rx);
    ok(fi_inject(node.ep, NULL, 0, 0));
    expect_error(node.tx, NULL, FI_ECONNREFUSED);

    ok(fi_av_lookup(node.av, 0, &name, &(size_t){ sizeof name }));
    snprintf(port, sizeof port, "%d", ntohs(name.sin_port));
    peer_send(successor, port, sizeof port);
    peer_await(successor, "restarted");
    ok(fi_send(node.ep, NULL, 0, NULL, 0, &node));
    expect_completion(node.tx, &node);
    peer_finish(successor);
    node_close(&node);
}

static void an_unreachable_peer_is_an_error_entry(void)
{
    fi_addr_t address;

    network_isolate();
    node_open(&node);
    assert_int_equal(fi_av_insertsvc(node.av, NETWORK_FAR, "7", &address, 0, NULL), 1);
    ok(fi_send(node.ep, "", 1, NULL, address, &node));
    expect_error(node.tx, &node, FI_EHOSTUNREACH);
    node_close(&node);
}

/* Returns the event's fi_info. `data` is what the peer must have sent with it. */
static struct fi_info *expect_event(struct node *owner, uint32_t type, const char *data)
{
    struct fi_eq_cm_entry *entry = zeroes_new(sizeof *entry + 16);
    uint32_t found;

    assert_int_equal(fi_eq_sread(owner->eq, &found, entry, sizeof *entry + 16, PATIENCE_MS, 0),
                     sizeof *entry + strlen(data));
    assert_int_equal(found, type);
    assert_string_equal((char *)entry->data, data);
    struct fi_info *info = entry->info;
    free(entry);
    return info;
}

static struct fi_info *request_connection(struct node *client, struct fid_pep *passive)
{
    struct sockaddr_in name;

    ok(fi_getname(&passive->fid, &name, &(size_t){ sizeof name }));
    node_prepare(client, FI_EP_MSG, NULL);
    node_open_endpoint(client, client->info);
    assert_int_equal(fi_inject(client->ep, NULL, 0, 0), -FI_ENOTCONN);
    ok(fi_connect(client->ep, &name, "hello", 5));
    return expect_event(&node, FI_CONNREQ, "hello");
}

static void connected_endpoints_are_rejected_accepted_and_shut_down(void)
{
    char *sent = pattern_new(MIB, 1), *got = zeroes_new(MIB);
    struct fi_eq_err_entry error = { 0 };
    struct node client = { 0 };
    struct fid_pep *passive;
    struct sockaddr_in seen;

    node_prepare(&node, FI_EP_MSG, NULL);
    ok(fi_passive_ep(node.fabric, node.info, &passive, NULL));
    ok(fi_pep_bind(passive, &node.eq->fid, 0));
    ok(fi_listen(passive));
    struct fi_info *request = request_connection(&client, passive);
    ok(fi_reject(passive, request->handle, "no", 3));
    fi_freeinfo(request);
    WAIT_UNTIL(fi_eq_readerr(client.eq, &error, 0) > 0);
    assert_int_equal(error.err, FI_ECONNREFUSED);
    assert_string_equal(error.err_data, "no");
    node_close(&client);

    request = request_connection(&client, passive);
    node_open_endpoint(&node, request);
    fi_freeinfo(request);
    ok(fi_accept(node.ep, "yes", 3));
    ok(fi_close(&passive->fid));
    expect_event(&node, FI_CONNECTED, "");
    expect_event(&client, FI_CONNECTED, "yes");
    ok(fi_getname(&client.ep->fid, &client.name, &(size_t){ sizeof client.name }));
    ok(fi_getpeer(node.ep, &seen, &(size_t){ sizeof seen }));
    assert_memory_equal(&seen, &client.name, sizeof seen);
    ok(fi_send(client.ep, sent, MIB, NULL, 0, sent));
    ok(fi_recv(node.ep, got, MIB, NULL, 0, got));
    expect_completion(client.tx, sent);
    ok(fi_shutdown(client.ep, 0));
    expect_event(&node, FI_SHUTDOWN, "");
    expect_event(&client, FI_SHUTDOWN, "");
    expect_completion(node.rx, got);
    assert_pattern(got, MIB, 1);
    pair_close(&client, &node);
    free(sent);
    free(got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(a_first_send_is_delivered_to_a_peer_that_makes_no_call),
        ISOLATED_TEST(first_sends_that_cross_keep_their_order_and_share_one_link),
        ISOLATED_TEST(closing_delivers_what_was_injected),
        ISOLATED_TEST(a_killed_peer_fails_what_needs_it_and_can_restart),
        ISOLATED_TEST(an_unreachable_peer_is_an_error_entry),
        ISOLATED_TEST(connected_endpoints_are_rejected_accepted_and_shut_down),
    };

    select_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
