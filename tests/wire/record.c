/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Plays the scene through a relay, and writes down what passes. Usage: wire_record FILE VERSION
 *
 * The relay puts VERSION in both hellos, as the newest that their senders speak.
 *
 * Each line is what one read gave, in hex, behind "<" if the dialler sent it and ">" if the
 * listener did.
 */
#include "relay.h"
#include "scene.h"

enum { NEWEST_VERSION_AT = 6 }; /* in a hello */

static const char *path;
static uint8_t version;
static FILE *file;

static void record_piece(enum relay_side from, uint8_t *bytes, size_t length)
{
    static size_t passed[2];
    if (passed[from] <= NEWEST_VERSION_AT && NEWEST_VERSION_AT < passed[from] + length)
        bytes[NEWEST_VERSION_AT - passed[from]] = version;
    passed[from] += length;

    flockfile(file); /* each direction has a thread */
    fputs(from == RELAY_DIALLER ? "< " : "> ", file);
    for (size_t i = 0; i < length; i++)
        fprintf(file, "%02x", bytes[i]);
    fputc('\n', file);
    funlockfile(file);
}

static void the_scene_plays_through_a_relay(void)
{
    struct peer *listener, *dialler;
    int to_listener = scene_start_listener(&listener, version);
    int to_dialler = scene_start_dialler(&dialler, version);
    file = fopen(path, "w");
    assert_non_null(file);

    struct relay *relay = relay_join(to_dialler, to_listener, record_piece);
    relay_run(relay, 32 * KIB, 32 * KIB);
    relay_close(relay);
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
