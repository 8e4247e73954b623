/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One end of a checked ping-pong through the file of bench/drop-ins that it is linked with.
 *
 *     release_NAME client|server FIFO
 *
 * The server's address goes through the FIFO. The server runs until it is killed.
 */
#include "../../bench/drop-ins/ping_pong.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { ROUND_TRIPS = 100 };

static int fifo;

void send_to_peer(const void *data, size_t size)
{
    check_system(write(fifo, data, size) == (ssize_t)size, "write");
}

void receive_from_peer(void *data, size_t size)
{
    check_system(read(fifo, data, size) == (ssize_t)size, "read");
}

int main(int argc, char **argv)
{
    MUST(argc != 3);
    bool is_client = strcmp(argv[1], "client") == 0;
    fifo = open(argv[2], O_RDWR);
    check_system(fifo >= 0, argv[2]);
    connect_side(is_client);
    for (uint64_t i = 1; i <= ROUND_TRIPS; i++) {
        uint64_t word = i * UINT64_C(0x9e3779b97f4a7c15);
        if (is_client)
            send_message(word);
        MUST(receive_message() != (is_client ? ~word : word));
        if (!is_client)
            send_message(~word);
    }
    if (!is_client)
        pause();
    return 0;
}
