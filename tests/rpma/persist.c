/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * For tests/rdma/unchanged.sh: a client writes TEXT to a server's FILE, and flushes it
 * persistently. Both are in this process, at HOST. Usage: rpma_persist HOST FILE TEXT
 */
#include "fixture.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct side server = { .peer = new_peer() }, client;
    struct port port = reserve_port();
    struct rpma_conn_req *req;

    assert_int_equal(argc, 4);
    size_t length = strlen(argv[3]);
    int file = open(argv[2], O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_ok(ftruncate(file, SIDE_MEMORY));
    server.mr = new_region(&server, map_shared(file, SIDE_MEMORY), SIDE_MEMORY, 0xff);
    assert_ok(rpma_ep_listen(server.peer, argv[1], port.text, &server.ep));

    side_open(&client);
    assert_ok(rpma_conn_req_new(client.peer, argv[1], port.text, NULL, &req));
    side_connect(&client, req);
    side_connect(&server, side_next_request(&server, NULL));
    side_await_established(&client);
    allow_persistent_flush(client.conn);
    memcpy(client.memory, argv[3], length);
    assert_ok(rpma_write(client.conn, client.remote, 0, client.mr, 0, length, ON_ERROR, NULL));
    assert_ok(rpma_flush(client.conn, client.remote, 0, length, RPMA_FLUSH_TYPE_PERSISTENT, ALWAYS,
                         id(1)));
    expect_success(client.cq, 1, IBV_WC_RDMA_READ);
    _exit(0); /* as a crash would: nothing more may be needed */
}
