/* SPDX-License-Identifier: BSD-3-Clause */
/* Forwards one TCP connection at a time, in pieces of any size. The rest waits in the kernel. */
#include "relay.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

enum { MAX_PIECE = 128 * KIB, MAX_PAUSE = 200 };

static int door;
static struct sockaddr_in target;
static int sockets[2] = { -1, -1 };
static size_t pauses[2]; /* steps for which each direction stands still */

void relay_open(uint16_t to_port, char address[WEFT_ADDRESS_SIZE])
{
    target = (struct sockaddr_in){ .sin_family = AF_INET,
                                   .sin_port = htons(to_port),
                                   .sin_addr.s_addr = inet_addr(LOOPBACK) };
    door = bind_own_port(address);
    assert_return_code(listen(door, 1), errno);
}

void relay_cut(void)
{
    for (size_t i = 0; i < COUNT_OF(sockets) && sockets[i] >= 0; i++) {
        close(sockets[i]);
        sockets[i] = -1;
    }
}

void relay_close(void)
{
    relay_cut();
    close(door);
}

static void admit(void)
{
    const int on = 1;
    sockets[0] = accept(door, NULL, NULL);
    sockets[1] = socket(AF_INET, SOCK_STREAM, 0);
    assert_return_code(connect(sockets[1], (struct sockaddr *)&target, sizeof target), errno);
    for (size_t i = 0; i < COUNT_OF(sockets); i++)
        assert_return_code(setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), errno);
}

static size_t forward(int from, int to, size_t limit)
{
    static uint8_t piece[MAX_PIECE];
    ssize_t length = recv(from, piece, limit, MSG_PEEK | MSG_DONTWAIT);
    if (length == 0)
        shutdown(to, SHUT_WR);
    if (length > 0)
        length = send(to, piece, (size_t)length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (length > 0)
        assert_int_equal(recv(from, piece, (size_t)length, 0), length);
    return length > 0 ? (size_t)length : 0;
}

/* False until a caller has come. */
static bool has_caller(void)
{
    if (sockets[0] < 0 && is_readable_within(door, 0))
        admit();
    return sockets[0] >= 0;
}

size_t relay_pass(enum relay_side from)
{
    return has_caller() ? forward(sockets[from], sockets[!from], MAX_PIECE) : 0;
}

void relay_step(uint64_t *chance)
{
    static const size_t limits[] = { 1, 8, 8, 64, 64, 64, KIB, 16 * KIB, MAX_PIECE };
    size_t from = random_below(chance, 2);
    if (!has_caller())
        return;
    if (pauses[from]) {
        pauses[from]--;
    } else if (random_below(chance, 2 * MAX_PAUSE) == 0) {
        pauses[from] = random_below(chance, MAX_PAUSE);
    } else {
        forward(sockets[from], sockets[!from],
                1 + random_below(chance, limits[random_below(chance, COUNT_OF(limits))]));
    }
}
