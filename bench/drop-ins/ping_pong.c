/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints half the round trip, in microseconds, through the drop-in that it is linked with. */
#include "ping_pong.h"

static void ping(uint64_t count)
{
    while (count--) {
        send_message(0);
        receive_message();
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(2, "give the seconds to run for");
    double seconds = positive(argv[1]);
    bool is_client = split_pinned();
    connect_side(is_client);
    if (is_client)
        finish(mean_ns(ping, seconds) / 2e3);
    for (;;) {
        receive_message();
        send_message(0);
    }
}
