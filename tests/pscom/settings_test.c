/* SPDX-License-Identifier: BSD-3-Clause */
/* The PSP_* settings, and the choice of transport. */
#include <stdlib.h>

#include "fixture.h"

static void echo_type(void)
{
    peer_send(here.peer, &here.con->type, sizeof here.con->type);
    receive_message(1, 100);
}

static void expect_type(pscom_con_type_t type)
{
    pscom_con_type_t far_type = PSCOM_CON_TYPE_NONE;

    peer_receive(here.peer, &far_type, sizeof far_type);
    assert_int_equal(far_type, type);
    assert_int_equal(here.con->type, type);
    send_message(1, 100);
    part();
}

static void expect_type_with(const char *name, const char *value, pscom_con_type_t type)
{
    unsetenv("WEFT_TRANSPORT");
    setenv(name, value, true);
    pair_up(echo_type, DIRECT);
    expect_type(type);
}

static void shm_wins_a_tie(void)
{
    expect_type_with("PSP_TCP", "1", PSCOM_CON_TYPE_SHM);
}

static void zero_turns_a_transport_off(void)
{
    expect_type_with("PSP_SHM", "0", PSCOM_CON_TYPE_TCP);
}

static void the_larger_number_is_preferred(void)
{
    expect_type_with("PSP_TCP", "2", PSCOM_CON_TYPE_TCP);
}

static void a_value_that_is_no_number_is_reported(void)
{
    capture_log();
    expect_type_with("PSP_SHM", "off", PSCOM_CON_TYPE_SHM);
    assert_contains(logged(), "PSP_SHM is 'off'");
}

static void no_socket_opens_without_a_transport(void)
{
    capture_log();
    setenv("PSP_SHM", "0", true);
    setenv("PSP_TCP", "0", true);
    setenv("PSP_OPENIB", "0", true);
    pscom_init(PSCOM_VERSION);
    assert_null(pscom_open_socket(0, 0, 0, PSCOM_SOCK_FLAG_INTRA_JOB));
    assert_contains(logged(), "PSP_TCP");
}

static void a_mask_holds_what_it_is_given(void)
{
    pscom_socket_t *socket = open_listening("mask");
    void *all = pscom_con_type_mask_backup(socket);

    pscom_con_type_mask_only(socket, PSCOM_CON_TYPE_TCP);
    assert_false(pscom_con_type_mask_is_set(socket, PSCOM_CON_TYPE_SHM));
    pscom_con_type_mask_add(socket, PSCOM_CON_TYPE_SHM);
    pscom_con_type_mask_del(socket, PSCOM_CON_TYPE_TCP);
    assert_true(pscom_con_type_mask_is_set(socket, PSCOM_CON_TYPE_SHM));
    assert_false(pscom_con_type_mask_is_set(socket, PSCOM_CON_TYPE_TCP));
    pscom_con_type_mask_restore(socket, all);
    assert_true(pscom_con_type_mask_is_set(socket, PSCOM_CON_TYPE_TCP));
}

static void accept_and_echo_type(void)
{
    meet("masked");
    PROGRESS_UNTIL(here.accepted);
    here.con = here.accepted;
    echo_type();
}

static void mask_and_accept(void)
{
    pscom_con_type_mask_only(here.socket, PSCOM_CON_TYPE_TCP);
    accept_and_echo_type();
}

static void the_diallers_mask_chooses_the_transport(void)
{
    unsetenv("WEFT_TRANSPORT");
    pair_up(accept_and_echo_type, 0);
    pscom_con_type_mask_del(here.socket, PSCOM_CON_TYPE_SHM);
    meet("masked");
    here.con = connect_to(here.socket, here.far.text, DIRECT);
    expect_type(PSCOM_CON_TYPE_TCP);
}

static void the_listeners_mask_chooses_the_transport(void)
{
    unsetenv("WEFT_TRANSPORT");
    pair_up(mask_and_accept, 0);
    meet("masked");
    here.con = connect_to(here.socket, here.far.text, DIRECT);
    expect_type(PSCOM_CON_TYPE_TCP);
}

static void masks_that_share_nothing_fail_the_connect(void)
{
    unsetenv("WEFT_TRANSPORT");
    capture_log();
    pscom_socket_t *one = open_listening("one"), *other = open_listening("other");
    pscom_connection_t *con = pscom_open_connection(one);
    pscom_con_type_mask_only(one, PSCOM_CON_TYPE_SHM);
    pscom_con_type_mask_only(other, PSCOM_CON_TYPE_TCP);
    assert_int_equal(pscom_connect(con, endpoint_of(other).text, 0, DIRECT), PSCOM_ERR_STDERROR);
    assert_contains(logged(), "type masks");
}

static void connections_are_logged_on_request(void)
{
    capture_log();
    expect_type_with("PSP_DEBUG_CONTYPE", "1", PSCOM_CON_TYPE_SHM);
    assert_contains(logged(), "<PSP:near:CONNECT (127.0.0.1:");
    assert_contains(logged(), "<PSP:far:ACCEPT ");
    assert_contains(logged(), ") via shm>\n");
}

static void nothing_is_logged_when_all_goes_well(void)
{
    capture_log();
    expect_type_with("PSP_DEBUG", "1", PSCOM_CON_TYPE_SHM);
    assert_string_equal(logged(), "");
}

static char *always_42(const char *name)
{
    static char value[] = "42";
    return strcmp(name, "UNSET") == 0 ? NULL : value;
}

static void programs_read_their_own_settings(void)
{
    int number = 7;
    unsigned count = 0;
    size_t size = 0;
    char *text = NULL, *directory = NULL;

    assert_int_equal(pscom_env_set("PSP_OWN", "-3", true), 0);
    pscom_env_get_int(&number, "PSP_OWN");
    assert_int_equal(number, -3);
    pscom_env_get = always_42;
    pscom_env_get_int(&number, "UNSET");
    pscom_env_get_uint(&count, "SET");
    pscom_env_get_size_t(&size, "SET");
    pscom_env_get_str(&text, "SET");
    pscom_env_get_dir(&directory, "SET");
    assert_int_equal(number, -3);
    assert_int_equal(count, 42);
    assert_int_equal(size, 42);
    assert_string_equal(text, "42");
    assert_string_equal(directory, "42/");
    free(text);
    free(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ISOLATED_TEST(shm_wins_a_tie),
        ISOLATED_TEST(zero_turns_a_transport_off),
        ISOLATED_TEST(the_larger_number_is_preferred),
        ISOLATED_TEST(a_value_that_is_no_number_is_reported),
        ISOLATED_TEST(no_socket_opens_without_a_transport),
        ISOLATED_TEST(a_mask_holds_what_it_is_given),
        ISOLATED_TEST(the_diallers_mask_chooses_the_transport),
        ISOLATED_TEST(the_listeners_mask_chooses_the_transport),
        ISOLATED_TEST(masks_that_share_nothing_fail_the_connect),
        ISOLATED_TEST(connections_are_logged_on_request),
        ISOLATED_TEST(nothing_is_logged_when_all_goes_well),
        ISOLATED_TEST(programs_read_their_own_settings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
