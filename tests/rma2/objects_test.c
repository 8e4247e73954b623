/* SPDX-License-Identifier: BSD-3-Clause */
/* Ports, handles, regions and descriptors, and the errors for bad arguments. */
#include "fixture.h"

#include <stdlib.h>
#include <sys/mman.h>

static void ports_are_named_by_address_and_tcp_port(void)
{
    size_t descriptors = count_descriptors();
    struct side one = side_open(PAGE), other = side_open(PAGE);

    assert_int_equal(rma2_get_nodeid(one.port), 1);
    assert_int_not_equal(rma2_get_vpid(one.port), rma2_get_vpid(other.port));
    close(tcp_dial(rma2_get_vpid(one.port)));
    assert_int_equal(rma2_get_node_num(one.port), 65535);
    assert_int_equal(rma2_get_proc_num(one.port), 65535);
    assert_int_equal(rma2_handle_get_node(one.handle), 1);
    assert_int_equal(rma2_handle_get_vpid(one.handle), rma2_get_vpid(one.port));
    side_close(&one);
    side_close(&other);
    assert_int_equal(count_descriptors(), descriptors);
}

static void use_inherited_port(struct peer *test, void *argument)
{
    struct side *side = argument;

    (void)test;
    assert_error(rma2_post_notification(side->port, side->handle, 0, 0, COMPLETER, 0),
                 RMA2_ERR_INV_PORT);
    assert_error(rma2_close(side->port), RMA2_ERR_INV_PORT);
}

static void a_child_cannot_use_its_parents_port(void)
{
    if (UNDER_SANITIZER)
        skip_because("sanitizers do not support fork() with threads");
    struct side side = side_open(PAGE);

    peer_finish(peer_start(use_inherited_port, &side));
    expect_no_notification(&side);
    side_close(&side);
}

static int own_shutdown_calls;

/* Like librma's own benchmark, this program has a function that hides libc's shutdown(). */
__attribute__((visibility("default"))) void shutdown(void);

void shutdown(void)
{
    own_shutdown_calls++;
}

static void closing_does_not_call_the_programs_shutdown(void)
{
    struct side side = side_open(PAGE);

    expect_no_notification(&side);
    side_close(&side);
    assert_int_equal(own_shutdown_calls, 0);
}

static void bad_settings_give_no_device(void)
{
    RMA2_Port port;

    setenv("WEFT_INTERFACE", "nowhere0", true);
    assert_error(rma2_open(&port), RMA2_ERR_NO_DEVICE);
    setenv("WEFT_INTERFACE", LOOPBACK, true);
    setenv("WEFT_TRANSPORT", "pigeon", true);
    assert_error(rma2_open(&port), RMA2_ERR_NO_DEVICE);
}

static void settings_are_recorded(void)
{
    struct side side = side_open(PAGE);

    assert_int_equal(rma2_get_queue_size(side.port), 256 * KIB);
    assert_int_equal(rma2_get_queue_segment_size(side.port), 64 * KIB);
    assert_int_equal(rma2_get_replay_buffer_mode(side.port), RMA2_REPLAY_ALL);
    assert_ok(rma2_set_queue_size(side.port, 2 * PAGE));
    assert_ok(rma2_set_queue_segment_size(side.port, PAGE));
    assert_error(rma2_set_queue_size(side.port, 100), RMA2_ERR_INV_VALUE);
    assert_error(rma2_set_queue_segment_size(side.port, 0), RMA2_ERR_INV_VALUE);
    rma2_set_replay_mode(side.port, RMA2_REPLAY_POST);
    assert_int_equal(rma2_get_queue_size(side.port), 2 * PAGE);
    assert_int_equal(rma2_get_queue_segment_size(side.port), PAGE);
    assert_int_equal(rma2_get_replay_buffer_mode(side.port), RMA2_REPLAY_POST);
    side_close(&side);
}

static bool drain_and_see(struct side *side, uint8_t byte)
{
    rma2_replay_buffer_drain(side->port);
    return peek_byte(side->memory) == byte;
}

static void a_handle_lasts_until_its_last_disconnect(void)
{
    struct side side = side_open(PAGE), other = side_open(PAGE);
    RMA2_Handle again;

    assert_ok(
        rma2_connect(side.port, 1, rma2_get_vpid(side.port), RMA2_CONN_TE | RMA2_CONN_TC2, &again));
    assert_ok(rma2_disconnect(side.port, again));
    assert_error(rma2_post_notification(other.port, side.handle, 0, 0, ALL, 0),
                 RMA2_ERR_INV_HANDLE);
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 1, 9, side.nla, NONE, 0));
    assert_ok(rma2_disconnect(side.port, side.handle));
    WAIT_UNTIL(drain_and_see(&side, 9));
    assert_error(rma2_disconnect(side.port, side.handle), RMA2_ERR_INV_HANDLE);
    assert_error(rma2_post_notification(side.port, side.handle, 0, 0, ALL, 0), RMA2_ERR_INV_HANDLE);
    side_close(&side);
    side_close(&other);
}

static void features_of_the_card_are_refused(void)
{
    struct side side = side_open(PAGE);
    const RMA2_VPID vpid = rma2_get_vpid(side.port);
    RMA2_Handle handle;
    const RMA2_ERROR results[] = {
        rma2_connect(side.port, 1, vpid, RMA2_CONN_PHYSICAL, &handle),
        rma2_connect(side.port, 1, vpid, RMA2_CONN_TE | RMA2_CONN_RRA, &handle),
        rma2_connect(side.port, 1, vpid, RMA2_CONN_TE | RMA2_CONN_IRQ, &handle),
        rma2_request_interrupt(side.port, side.handle),
        rma2_request_rra(side.port, side.handle),
        rma2_request_physical_access(side.port, side.handle),
        rma2_post_notification(side.port, side.handle, 0, 0, ALL, RMA2_CMD_MC),
        rma2_post_notification(side.port, side.handle, 0, 0, ALL, RMA2_CMD_ERA),
        rma2_post_notification(side.port, side.handle, 0, 0, ALL, RMA2_CMD_EWA),
    };

    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_error(results[i], RMA2_ERR_NOT_YET);
    expect_no_notification(&side);
    side_close(&side);
}

static void a_region_is_made_of_whole_pages(void)
{
    struct side side = side_open(4 * PAGE);
    RMA2_Region *region;
    RMA2_NLA nla;
    size_t size, pages;
    void *address;

    assert_ok(rma2_register_cached(side.port, side.memory + 2 * PAGE - 1, 2, &region));
    assert_ok(rma2_get_size(region, &size));
    assert_ok(rma2_get_page_count(region, &pages));
    assert_ok(rma2_get_va(region, 1, &address));
    assert_int_equal(size, 2 * PAGE);
    assert_int_equal(pages, 2);
    assert_ptr_equal(address, side.memory + 2 * PAGE);
    assert_true(rma2_get_region_equal(region, side.memory + PAGE, 2 * PAGE));
    assert_false(rma2_get_region_equal(region, side.memory + PAGE, PAGE));
    assert_true(rma2_get_region_contained(region, side.memory + PAGE + 1, 2 * PAGE - 1));
    assert_false(rma2_get_region_contained(region, side.memory + PAGE + 1, 2 * PAGE));
    assert_false(rma2_get_region_contained(region, side.memory + PAGE - 1, 2));
    assert_true(rma2_get_region_overlap(region, side.memory, PAGE + 1));
    assert_false(rma2_get_region_overlap(region, side.memory, PAGE - 1));
    assert_false(rma2_get_region_overlap(region, side.memory + 3 * PAGE + 1, 1));

    assert_ok(rma2_get_nla(region, PAGE, &nla));
    assert_ok(rma2_post_immediate_put(side.port, side.handle, 1, 9, nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_IMMEDIATE_PUT, nla, 1);
    assert_int_equal(side.memory[3 * PAGE - 1], 9);
    assert_ok(rma2_unregister_cached(side.port, region));
    side_close(&side);
}

static void the_program_can_own_the_struct_of_a_region(void)
{
    struct side side = side_open(PAGE);
    RMA2_Region region;

    side.memory[8] = 9;
    assert_ok(rma2_register_nomalloc(side.port, side.memory + 8, 8, &region));
    assert_ok(rma2_post_put_bt(side.port, side.handle, &region, 0, 1, side.nla, COMPLETER, 0));
    expect_transfer(&side, COMPLETER, RMA2_BT_PUT, side.nla, 1);
    assert_int_equal(side.memory[0], 9);
    assert_ok(rma2_unregister_nofree(side.port, &region));
    assert_error(rma2_unregister_nofree(side.port, &region), RMA2_ERR_INV_VALUE);
    side_close(&side);
}

static void unusable_memory_and_foreign_regions_are_refused(void)
{
    struct side side = side_open(PAGE), other = side_open(PAGE);
    void *read_only = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    RMA2_Region *region;

    assert_error(rma2_register(side.port, read_only, PAGE, &region), RMA2_ERR_NO_MEM);
    assert_error(rma2_register(side.port, side.memory, SIZE_MAX, &region), RMA2_ERR_NO_MEM);
    assert_error(rma2_register(side.port, side.memory, 0, &region), RMA2_ERR_INV_VALUE);
    assert_error(rma2_unregister(side.port, other.region), RMA2_ERR_INV_VALUE);
    assert_error(rma2_post_put_bt(side.port, side.handle, other.region, 0, 1, side.nla, ALL, 0),
                 RMA2_ERR_INV_VALUE);
    side_close(&side);
    side_close(&other);
}

static void descriptors_are_counted(void)
{
    struct side side = side_open(PAGE);
    RMA2_Descriptor *descriptor, own;
    int count;

    assert_ok(rma2_desc_query_free(side.port, &count));
    for (int i = 0; i < count; i++)
        assert_ok(rma2_desc_alloc(side.port, &descriptor));
    assert_error(rma2_desc_alloc(side.port, &descriptor), RMA2_ERR_NO_DESC_MEM);
    assert_error(rma2_desc_free(side.port, &own), RMA2_ERR_INV_VALUE);
    assert_ok(rma2_desc_free(side.port, descriptor));
    assert_ok(rma2_desc_query_free(side.port, &count));
    assert_int_equal(count, 1);
    side_close(&side);
}

static void operands_out_of_range_post_nothing(void)
{
    struct side side = side_open(PAGE);
    RMA2_Port port = side.port;
    RMA2_Handle self = side.handle;
    RMA2_Descriptor descriptor;
    const RMA2_ERROR results[] = {
        rma2_post_put_bt(port, self, side.region, 0, 0, side.nla, ALL, 0),
        rma2_post_get_bt(port, self, side.region, 0, LARGEST + 1, side.nla, ALL, 0),
        rma2_post_immediate_put(port, self, 9, 0, side.nla, ALL, 0),
        rma2_post_lock(port, self, 0, 16384, 0, 0, ALL, 0),
        rma2_post_notification(port, self, 0, 0, ALL + 1, 0),
        rma2_post_notification(port, self, 0, 0, ALL, 16),
        rma2_connect(port, 1, rma2_get_vpid(port), 32, &self),
        rma2_connect(port, 1, RMA2_VPID_ANY, RMA2_CONN_DEFAULT, &self),
    };

    for (size_t i = 0; i < COUNT_OF(results); i++)
        assert_error(results[i], RMA2_ERR_INV_VALUE);
    assert_error(rma2_post_put_qw(port, self, side.region, 0, 12, side.nla, ALL, 0),
                 RMA2_ERR_WRONG_ARG);
    assert_error(rma2_desc_set_put_get(&descriptor, self, RMA2_LOCK_REQ, 8, ALL, 0, 0, 0),
                 RMA2_ERR_WRONG_CMD);
    memset(&descriptor, 0xff, sizeof descriptor);
    assert_error(rma2_post_descriptor(port, self, &descriptor), RMA2_ERR_WRONG_CMD);
    expect_no_notification(&side);
    side_close(&side);
}

static void null_pointers_are_errors(void)
{
    struct side side = side_open(PAGE);
    RMA2_Notification *notification;
    RMA2_Descriptor *descriptor;
    RMA2_NLA nla;
    const RMA2_ERROR without_port[] = {
        rma2_close(NULL),
        rma2_connect(NULL, 1, rma2_get_vpid(side.port), RMA2_CONN_DEFAULT, &side.handle),
        rma2_disconnect(NULL, side.handle),
        rma2_register(NULL, side.memory, 1, &side.region),
        rma2_unregister(NULL, side.region),
        rma2_post_put_bt(NULL, side.handle, side.region, 0, 1, side.nla, ALL, 0),
        rma2_desc_alloc(NULL, &descriptor),
        rma2_noti_probe(NULL, &notification),
        rma2_noti_get_block(NULL, &notification),
        rma2_set_queue_size(NULL, PAGE),
    };
    const RMA2_ERROR without_argument[] = {
        rma2_open(NULL),
        rma2_connect(side.port, 1, rma2_get_vpid(side.port), RMA2_CONN_DEFAULT, NULL),
        rma2_register(side.port, NULL, 1, &side.region),
        rma2_register_nomalloc(side.port, side.memory, 1, NULL),
        rma2_unregister(side.port, NULL),
        rma2_get_nla(NULL, 0, &nla),
        rma2_post_get_qw(side.port, side.handle, NULL, 0, 8, side.nla, ALL, 0),
        rma2_post_descriptor(side.port, side.handle, NULL),
        rma2_desc_free(side.port, NULL),
        rma2_noti_get_block(side.port, NULL),
        rma2_noti_free(side.port, NULL),
        rma2_noti_dup(NULL, NULL),
    };

    for (size_t i = 0; i < COUNT_OF(without_port); i++)
        assert_error(without_port[i], RMA2_ERR_INV_PORT);
    for (size_t i = 0; i < COUNT_OF(without_argument); i++)
        assert_error(without_argument[i], RMA2_ERR_WRONG_ARG);
    assert_error(rma2_post_notification(side.port, NULL, 0, 0, ALL, 0), RMA2_ERR_INV_HANDLE);
    side_close(&side);
}

static void errors_have_texts(void)
{
    char text[100];
    int known = 0;

    for (int code = -40; code <= 40; code++) {
        rma2_serror(code, text, sizeof text);
        known += strcmp(text, "unknown error code") != 0;
    }
    assert_int_equal(known, 28);
    rma2_serror(RMA2_SUCCESS, text, 4);
    assert_string_equal(text, "suc");
    stderr_capture();
    rma2_perror(RMA2_ERR_WRONG_CMD, "post");
    rma2_perror(RMA2_SUCCESS, NULL);
    assert_string_equal(stderr_restore(), "post: unknown command\nsuccess\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(ports_are_named_by_address_and_tcp_port),
        ISOLATED_TEST(a_child_cannot_use_its_parents_port),
        ISOLATED_TEST(closing_does_not_call_the_programs_shutdown),
        ISOLATED_TEST(bad_settings_give_no_device),
        ISOLATED_TEST(settings_are_recorded),
        ISOLATED_TEST(a_handle_lasts_until_its_last_disconnect),
        ISOLATED_TEST(features_of_the_card_are_refused),
        ISOLATED_TEST(a_region_is_made_of_whole_pages),
        ISOLATED_TEST(the_program_can_own_the_struct_of_a_region),
        ISOLATED_TEST(unusable_memory_and_foreign_regions_are_refused),
        ISOLATED_TEST(descriptors_are_counted),
        ISOLATED_TEST(operands_out_of_range_post_nothing),
        ISOLATED_TEST(null_pointers_are_errors),
        ISOLATED_TEST(errors_have_texts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
