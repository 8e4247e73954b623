/* SPDX-License-Identifier: BSD-3-Clause */
/* Messages: matching, truncation, peeks, multi-receive buffers, bounds, waiting and threads. */
#include "fixture.h"

#include <pthread.h>

static struct node a, b;

/* On both sides of the inject size and of the eager limit. */
static const size_t sizes[] = { 0, 1, 1024, 1025, 64 * KIB, 64 * KIB + 1, 3 * MIB };

/* Sends `size` bytes into a receive of `room` bytes, each in two buffers. */
static void transfer(size_t size, size_t room, bool is_expected)
{
    char *sent = pattern_new(size, size), *got = zeroes_new(room + 1);
    struct iovec out[] = { { sent, size / 3 }, { sent + size / 3, size - size / 3 } };
    struct iovec in[] = { { got, room / 2 }, { got + room / 2, room - room / 2 } };
    const struct fi_msg_tagged msg = { out, NULL, 2, 0, UINT64_MAX - 1, 0, sent, 0xfedcba98 };

    if (is_expected)
        ok(fi_trecvv(b.ep, in, NULL, 2, 0, 0, ANY_TAG, got));
    POST(fi_tsendmsg(a.ep, &msg, FI_REMOTE_CQ_DATA));
    if (!is_expected) {
        await_arrival(&a, &b);
        ok(fi_trecvv(b.ep, in, NULL, 2, 0, 0, ANY_TAG, got));
    }
    if (room < size) {
        struct fi_cq_err_entry error = expect_error(b.rx, got, FI_ETRUNC);
        assert_int_equal(error.len, room);
        assert_int_equal(error.olen, size - room);
        assert_int_equal(error.tag, msg.tag);
    } else {
        struct fi_cq_tagged_entry entry = expect_completion(b.rx, got);
        assert_int_equal(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        assert_int_equal(entry.len, size);
        assert_int_equal(entry.tag, msg.tag);
        assert_int_equal(entry.data, msg.data);
    }
    assert_int_equal(expect_completion(a.tx, sent).flags, FI_TAGGED | FI_SEND);
    assert_memory_equal(got, sent, room < size ? room : size);
    assert_int_equal(got[room], 0);
    free(sent);
    free(got);
}

static void every_size_arrives_whole_or_truncated_expected_or_not(void)
{
    pair_open(&a, &b);
    for (size_t i = 0; i < 2 * COUNT_OF(sizes); i++) {
        transfer(sizes[i / 2], sizes[i / 2] / 2, i % 2);
        transfer(sizes[i / 2], sizes[i / 2] + 5, i % 2);
    }
    pair_close(&a, &b);
}

static void receives_match_by_kind_tag_and_source_in_order(void)
{
    char got[5] = "";

    pair_open(&a, &b);
    fi_addr_t self = node_insert(&b, &b.name);
    ok(fi_trecv(b.ep, got, 1, NULL, self, 0x10, 0xf, got));
    ok(fi_trecv(b.ep, got + 1, 1, NULL, 0, 0x10, 0xf, got + 1));
    ok(fi_tinject(a.ep, "c", 1, 0, 0x20));
    ok(fi_inject(a.ep, "d", 1, 0));
    ok(fi_tinject(a.ep, "x", 1, 0, 0x20));
    ok(fi_tinject(a.ep, "b", 1, 0, 0x17));
    expect_completion(b.rx, got + 1);
    ok(fi_recv(b.ep, got + 3, 1, NULL, FI_ADDR_UNSPEC, got + 3));
    assert_int_equal(expect_completion(b.rx, got + 3).flags, FI_MSG | FI_RECV);
    ok(fi_trecv(b.ep, got + 2, 1, NULL, FI_ADDR_UNSPEC, 0, ANY_TAG, got + 2));
    expect_completion(b.rx, got + 2);
    ok(fi_tinject(b.ep, "a", 1, self, 0x11));
    expect_completion(b.rx, got);
    assert_string_equal(got, "abcd");
    expect_nothing(a.tx);
    assert_int_equal(fi_inject(a.ep, got, 1025, 0), -FI_EMSGSIZE);
    pair_close(&a, &b);
}

static void a_peek_sees_claims_and_discards(void)
{
    char *sent = pattern_new(MIB, 1), *got = zeroes_new(MIB);
    const struct fi_msg_tagged msg = { &(struct iovec){ got, MIB }, NULL, 1, 0, 7, 0, got };

    pair_open(&a, &b);
    for (size_t size = 16; size <= MIB; size *= 256) {
        for (int i = 0; i < 2; i++)
            ok(fi_tsenddata(a.ep, sent, size, NULL, 42, 0, 7, sent));
        await_arrival(&a, &b);
        for (uint64_t claim = 0; claim < 2; claim++) {
            ok(fi_trecvmsg(b.ep, &msg, FI_PEEK | claim * FI_CLAIM));
            struct fi_cq_tagged_entry entry = expect_completion(b.rx, got);
            assert_true(entry.len == size && entry.tag == 7 && entry.data == 42);
        }
        ok(fi_trecvmsg(b.ep, &msg, FI_PEEK | FI_DISCARD));
        expect_completion(b.rx, got);
        ok(fi_trecvmsg(b.ep, &msg, FI_PEEK));
        expect_error(b.rx, got, FI_ENOMSG);
        ok(fi_trecvmsg(b.ep, &msg, FI_CLAIM));
        assert_int_equal(expect_completion(b.rx, got).len, size);
        assert_memory_equal(got, sent, size);
        assert_int_equal(fi_trecvmsg(b.ep, &msg, FI_CLAIM), -FI_EINVAL);
        expect_completion(a.tx, sent);
        expect_completion(a.tx, sent);
    }
    pair_close(&a, &b);
    free(sent);
    free(got);
}

static void a_cancelled_receive_takes_no_message(void)
{
    char got[2] = "";

    pair_open(&a, &b);
    ok(fi_trecv(b.ep, got, 1, NULL, 0, 1, 0, got));
    ok(fi_trecv(b.ep, got + 1, 1, NULL, 0, 1, 0, got + 1));
    ok(fi_cancel(&b.ep->fid, got));
    expect_error(b.rx, got, FI_ECANCELED);
    ok(fi_tinject(a.ep, "x", 1, 0, 1));
    expect_completion(b.rx, got + 1);
    ok(fi_cancel(&b.ep->fid, got + 1));
    expect_nothing(b.rx);
    assert_memory_equal(got, "\0x", 2);
    pair_close(&a, &b);
}

static void a_multi_receive_buffer_is_released_by_its_last_completion(void)
{
    const size_t least = 100, large = 100 * KIB, room = large + 20 + least - 1;
    char *sent = pattern_new(large, 2), *got = zeroes_new(room);
    const struct fi_msg msg = { &(struct iovec){ got, room }, NULL, 1, FI_ADDR_UNSPEC, got };

    pair_open(&a, &b);
    ok(fi_setopt(&b.ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &least, sizeof least));
    ok(fi_send(a.ep, sent, large, NULL, 0, sent));
    for (int i = 0; i < 3; i++)
        ok(fi_inject(a.ep, sent, 10, 0));
    await_arrival(&a, &b);
    ok(fi_recvmsg(b.ep, &msg, FI_MULTI_RECV));
    const size_t offsets[] = { large, large + 10, 0 }; /* the rendezvous ends last */
    for (size_t i = 0; i < 3; i++) {
        struct fi_cq_tagged_entry entry = expect_completion(b.rx, got);
        assert_ptr_equal(entry.buf, got + offsets[i]);
        assert_memory_equal(entry.buf, sent, entry.len);
        assert_int_equal(entry.flags & FI_MULTI_RECV, i == 2 ? FI_MULTI_RECV : 0);
    }
    ok(fi_recvmsg(b.ep, &msg, FI_MULTI_RECV));
    ok(fi_inject(a.ep, sent, 5, 0));
    assert_int_equal(expect_completion(b.rx, got).len, 10);
    assert_ptr_equal(expect_completion(b.rx, got).buf, got + 10);
    ok(fi_cancel(&b.ep->fid, got));
    assert_true(expect_error(b.rx, got, FI_ECANCELED).flags & FI_MULTI_RECV);
    pair_close(&a, &b);
    free(sent);
    free(got);
}

static void completions_are_selective_and_can_wait_for_the_match(void)
{
    char got;
    const struct fi_msg msg = { &(struct iovec){ &(char){ 'x' }, 1 }, NULL, 1, 0, &a };

    a.bind_flags = FI_SELECTIVE_COMPLETION;
    pair_open(&a, &b);
    ok(fi_sendmsg(a.ep, &msg, FI_COMPLETION | FI_MATCH_COMPLETE));
    ok(fi_send(a.ep, "y", 1, NULL, 0, NULL));
    await_arrival(&a, &b);
    expect_nothing(a.tx);
    ok(fi_recv(b.ep, &got, 1, NULL, 0, &got));
    expect_completion(a.tx, &a);
    expect_completion(b.rx, &got);
    assert_int_equal(got, 'x');
    pair_close(&a, &b);
}

/* Short messages take the fast paths, and are more than a queue's slots hold. */
static void unread_completions_keep_their_order_and_are_counted(void)
{
    enum { COUNT = 1000, SHORT = 8, LONG = 500, TRUNCATED = 700 };
    static char sent[LONG], got[COUNT][LONG];
    struct fi_cq_msg_entry entries[7];

    a.counted = FI_SEND;
    b.counted = FI_RECV;
    b.format = FI_CQ_FORMAT_MSG;
    pair_open(&a, &b);
    for (size_t i = 0; i < COUNT; i++)
        ok(fi_recv(b.ep, got[i], i == TRUNCATED ? 1 : LONG, NULL, 0, got[i]));
    for (size_t i = 0; i < COUNT; i++)
        POST(fi_inject(a.ep, sent, i % 10 == 5 ? LONG : SHORT, 0));
    ok(fi_cntr_wait(a.counter, COUNT, PATIENCE_MS));
    WAIT_UNTIL(fi_cntr_read(b.counter) == COUNT - 1);
    for (size_t i = 0; i < COUNT;) {
        if (i == TRUNCATED)
            expect_error(b.rx, got[i++], FI_ETRUNC);
        ssize_t count = fi_cq_read(b.rx, entries, COUNT_OF(entries));
        assert_in_range(count, 1, COUNT_OF(entries));
        for (ssize_t each = 0; each < count; each++, i++) {
            assert_ptr_equal(entries[each].op_context, got[i]);
            assert_int_equal(entries[each].len, i % 10 == 5 ? LONG : SHORT);
        }
    }
    expect_nothing(b.rx);
    pair_close(&a, &b);
}

/* During each pause, the background thread takes over and fills the queue. */
static void a_serial_domain_polls_and_injects_without_the_lock(void)
{
    struct fi_cq_tagged_entry entry;
    uint64_t got;

    pair_open(&a, &b);
    for (uint64_t i = 0; i < 1000; i++) {
        ok(fi_trecv(b.ep, &got, sizeof got, NULL, 0, i, 0, &got));
        POST(fi_tinjectdata(a.ep, &i, sizeof i, i + 1, 0, i));
        if (i % 200 == 100)
            sleep_us(QUIET_US);
        WAIT_UNTIL(fi_cq_read(b.rx, &entry, 1) == 1);
        assert_int_equal(entry.flags, FI_TAGGED | FI_RECV | FI_REMOTE_CQ_DATA);
        assert_true(got == i && entry.tag == i && entry.data == i + 1);
        assert_true(entry.op_context == &got && entry.buf == &got && entry.len == sizeof got);
    }
    node_close(&b); /* the injects now race with the end of their connection */
    WAIT_UNTIL(fi_inject(a.ep, NULL, 0, 0) == 0 && fi_cq_read(a.tx, &entry, 1) == -FI_EAVAIL);
    node_close(&a);
}

static void large_sends_that_cross_need_only_the_send_queue(void)
{
    char *sent = pattern_new(8 * MIB, 3), *got = zeroes_new(16 * MIB);

    pair_open(&a, &b);
    ok(fi_send(a.ep, sent, 8 * MIB, NULL, 0, &a));
    ok(fi_send(b.ep, sent, 8 * MIB, NULL, 0, &b));
    ok(fi_recv(a.ep, got, 8 * MIB, NULL, 0, &a));
    ok(fi_recv(b.ep, got + 8 * MIB, 8 * MIB, NULL, 0, &b));
    expect_completion(a.tx, &a);
    expect_completion(b.tx, &b);
    expect_completion(a.rx, &a);
    expect_completion(b.rx, &b);
    assert_pattern(got, 8 * MIB, 3);
    assert_pattern(got + 8 * MIB, 8 * MIB, 3);
    pair_close(&a, &b);
    free(sent);
    free(got);
}

static void unexpected_messages_past_the_bound_wait_at_the_sender_and_block_nothing(void)
{
    const size_t size = 64 * KIB, count = 1500, most_buffered = 64 * MIB / size;
    char *sent = pattern_new(size, 4), *got = zeroes_new(size);
    struct fi_cq_tagged_entry entry;
    size_t completed = 0;

    pair_open(&a, &b); /* the first sends are posted while the connection is still opening */
    for (size_t i = 0; i < count; i++)
        POST(fi_tsend(a.ep, sent, size, NULL, 0, i, NULL));
    await_arrival(&a, &b);
    while (fi_cq_read(a.tx, &entry, 1) == 1)
        completed++;
    assert_in_range(completed, 1, most_buffered);
    for (size_t i = count; i--;) {
        ok(fi_trecv(b.ep, got, size, NULL, 0, i, 0, got));
        assert_int_equal(expect_completion(b.rx, got).len, size);
    }
    assert_pattern(got, size, 4);
    for (; completed < count; completed++)
        expect_completion(a.tx, NULL);
    await_arrival(&b, &a);
    pair_close(&a, &b);
    free(sent);
    free(got);
}

/* Injects numbered messages from `a` until it is held back, and returns their number. */
static uint64_t flood_with_injects(void)
{
    uint64_t message[KIB / 8] = { 0 }, sent = 0;

    await_arrival(&a, &b);
    for (int64_t last_success = now_us(); now_us() - last_success < 10 * QUIET_US;) {
        message[0] = sent;
        if (fi_inject(a.ep, message, KIB, 0) == 0) {
            assert_true(++sent < 80 * MIB / KIB);
            last_success = now_us();
        }
    }
    return sent;
}

static void a_flood_of_injects_is_held_back_and_loses_nothing(void)
{
    uint64_t message[KIB / 8];

    pair_open(&a, &b);
    uint64_t sent = flood_with_injects();
    for (uint64_t i = 0; i < sent; i++) {
        ok(fi_recv(b.ep, message, KIB, NULL, 0, NULL));
        expect_completion(b.rx, NULL);
        assert_int_equal(message[0], i);
    }
    pair_close(&a, &b);
}

static bool peek_finds(uint64_t tag)
{
    struct fi_cq_err_entry entry = { 0 };

    ok(fi_trecvmsg(b.ep, &(struct fi_msg_tagged){ .addr = FI_ADDR_UNSPEC, .tag = tag }, FI_PEEK));
    if (fi_cq_read(b.rx, &entry, 1) == 1)
        return true;
    expect_error(b.rx, NULL, FI_ENOMSG);
    return false;
}

static void a_peek_finds_the_message_of_one_peer_while_another_has_used_up_the_bound(void)
{
    static char message[2 * KIB]; /* longer than the room that the flood can leave */
    static char got[sizeof message];
    struct node c = { 0 };

    pair_open(&a, &b);
    flood_with_injects();
    node_open(&c);
    node_insert(&c, &b.name);
    for (uint64_t tag = 1; tag <= 2; tag++)
        ok(fi_tsend(c.ep, message, sizeof message, NULL, 0, tag, NULL));
    WAIT_UNTIL(peek_finds(1));
    ok(fi_trecv(b.ep, got, sizeof got, NULL, FI_ADDR_UNSPEC, 1, 0, got));
    expect_completion(b.rx, got);
    WAIT_UNTIL(peek_finds(2));
    pair_close(&b, &a);
    node_close(&c);
}

static void the_descriptor_reports_a_completion(void)
{
    int fd;

    pair_open(&a, &b);
    struct fid *queue = &b.rx->fid;
    ok(fi_control(queue, FI_GETWAIT, &fd));
    for (int round = 0; round < 2; round++) {
        ok(fi_recv(b.ep, NULL, 0, NULL, 0, &b));
        ok(fi_trywait(b.fabric, &queue, 1));
        assert_false(is_readable_within(fd, QUIET_US));
        ok(fi_inject(a.ep, NULL, 0, 0));
        assert_true(is_readable_within(fd, PATIENCE_US));
        assert_int_equal(fi_trywait(b.fabric, &queue, 1), -FI_EAGAIN);
        expect_completion(b.rx, &b);
    }
    ok(fi_cq_signal(b.rx));
    assert_int_equal(fi_cq_sread(b.rx, &(struct fi_cq_tagged_entry){ 0 }, 1, NULL, -1), -FI_EAGAIN);
    pair_close(&a, &b);
}

enum { THREADS = 4, EXCHANGES = 300 };

static void *exchange_messages(void *sum)
{
    for (uint64_t i = 1; i <= EXCHANGES; i++) {
        ok(fi_recv(b.ep, NULL, 0, NULL, 0, NULL));
        POST(fi_injectdata(a.ep, NULL, 0, i, 0));
        *(uint64_t *)sum += expect_completion(b.rx, NULL).data;
    }
    return NULL;
}

static void threads_share_endpoints_and_queues(void)
{
    pthread_t threads[THREADS];
    uint64_t sums[THREADS] = { 0 }, total = 0;

    a.is_thread_safe = b.is_thread_safe = true;
    pair_open(&a, &b);
    for (size_t i = 0; i < THREADS; i++)
        ok(pthread_create(&threads[i], NULL, exchange_messages, &sums[i]));
    for (size_t i = 0; i < THREADS; i++) {
        ok(pthread_join(threads[i], NULL));
        total += sums[i];
    }
    assert_int_equal(total, THREADS * EXCHANGES * (EXCHANGES + 1) / 2);
    pair_close(&a, &b);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(every_size_arrives_whole_or_truncated_expected_or_not),
        ISOLATED_TEST(receives_match_by_kind_tag_and_source_in_order),
        ISOLATED_TEST(a_peek_sees_claims_and_discards),
        ISOLATED_TEST(a_cancelled_receive_takes_no_message),
        ISOLATED_TEST(a_multi_receive_buffer_is_released_by_its_last_completion),
        ISOLATED_TEST(completions_are_selective_and_can_wait_for_the_match),
        ISOLATED_TEST(unread_completions_keep_their_order_and_are_counted),
        ISOLATED_TEST(a_serial_domain_polls_and_injects_without_the_lock),
        ISOLATED_TEST(large_sends_that_cross_need_only_the_send_queue),
        ISOLATED_TEST(unexpected_messages_past_the_bound_wait_at_the_sender_and_block_nothing),
        ISOLATED_TEST(a_flood_of_injects_is_held_back_and_loses_nothing),
        ISOLATED_TEST(a_peek_finds_the_message_of_one_peer_while_another_has_used_up_the_bound),
        ISOLATED_TEST(the_descriptor_reports_a_completion),
        ISOLATED_TEST(threads_share_endpoints_and_queues),
    };

    select_provider();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
