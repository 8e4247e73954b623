/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays the scene through a relay, and writes down what passes. Usage: wire_record FILE
 *
 * Each line is what one read gave, in hex, behind "<" if the dialler sent it and ">" if the
 * listener did.
 */
#include "scene.h"

#include <poll.h>
#include <sys/socket.h>

static const char *path;

/* False at the end of what `from` sends. */
static bool pass_on(int from, int to, char direction, FILE *file)
{
    uint8_t bytes[32768];
    ssize_t length = read(from, bytes, sizeof(bytes));
    if (length <= 0) {
        shutdown(to, SHUT_WR);
        return false;
    }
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
    while (ends[0].fd >= 0 || ends[1].fd >= 0) {
        assert_true(poll(ends, 2, PATIENCE_US / MILLISECOND) > 0);
        if (ends[0].revents && !pass_on(to_dialler, to_listener, '<', file))
            ends[0].fd = -1;
        if (ends[1].revents && !pass_on(to_listener, to_dialler, '>', file))
            ends[1].fd = -1;
    }
    assert_int_equal(fclose(file), 0);
    peer_finish(dialler);
    peer_finish(listener);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("Usage: wire_record FILE\n", stderr);
        return 2;
    }
    path = argv[1];
    const struct CMUnitTest tests[] = { ISOLATED_TEST(the_scene_plays_through_a_relay) };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
