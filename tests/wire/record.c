/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays the scene through a relay, and writes down what passes. Usage: wire_record FILE VERSION
 *
 * The relay puts VERSION in both hellos, as the newest that their senders speak.
 *
 * Each line is what one read gave, in hex, behind "<" if the dialler sent it and ">" if the
 * listener did.
 */
#include "scene.h"

#include <poll.h>
#include <sys/socket.h>

enum { NEWEST_VERSION_AT = 6 }; /* in a hello */

static const char *path;
static uint8_t version;

/* False at the end of what `from` sends. */
static bool pass_on(int from, int to, char direction, FILE *file, size_t *passed)
{
    uint8_t bytes[32768];
    ssize_t length = read(from, bytes, sizeof(bytes));
    if (length <= 0) {
        shutdown(to, SHUT_WR);
        return false;
    }
    if (*passed <= NEWEST_VERSION_AT && NEWEST_VERSION_AT < *passed + (size_t)length)
        bytes[NEWEST_VERSION_AT - *passed] = version;
    *passed += (size_t)length;
    fprintf(file, "%c ", direction);
    for (ssize_t i = 0; i < length; i++)
        fprintf(file, "%02x", bytes[i]);
    fputc('\n', file);
    send(to, bytes, (size_t)length, MSG_NOSIGNAL); /* the last frame may find its reader gone */
    return true;
}

static void the_scene_plays_through_a_relay(void)
{
    struct peer *listener, *dialler;
    int to_listener = scene_start_listener(&listener);
    int to_dialler = scene_start_dialler(&dialler);
    FILE *file = fopen(path, "w");
    assert_non_null(file);

    struct pollfd ends[] = { { to_dialler, POLLIN }, { to_listener, POLLIN } };
    size_t passed[2] = { 0 };
    while (ends[0].fd >= 0 || ends[1].fd >= 0) {
        assert_true(poll(ends, 2, PATIENCE_US / MILLISECOND) > 0);
        if (ends[0].revents && !pass_on(to_dialler, to_listener, '<', file, &passed[0]))
            ends[0].fd = -1;
        if (ends[1].revents && !pass_on(to_listener, to_dialler, '>', file, &passed[1]))
            ends[1].fd = -1;
    }
    assert_int_equal(fclose(file), 0);
    peer_finish(dialler);
    peer_finish(listener);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("Usage: wire_record FILE VERSION\n", stderr);
        return 2;
    }
    path = argv[1];
    version = (uint8_t)strtoul(argv[2], NULL, 10);
    const struct CMUnitTest tests[] = { ISOLATED_TEST(the_scene_plays_through_a_relay) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
