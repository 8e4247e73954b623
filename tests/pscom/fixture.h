/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Two processes with a connection between them. The test is the near end, and gives the far end a
 * function to run. Each has its own `here`.
 */
#ifndef TESTS_PSCOM_FIXTURE_H
#define TESTS_PSCOM_FIXTURE_H

#define PSCOM_XHEADER_USER_TYPE uint32_t /* a tag */
#define PSCOM_XHEADER_RMA_PUT_USER_TYPE uint32_t
#include <pscom.h>

#include "harness.h"

#define DIRECT PSCOM_CON_FLAG_DIRECT
#define ON_DEMAND PSCOM_CON_FLAG_ONDEMAND
#define ANY_TAG UINT32_MAX
#define LARGE (3 * MIB + 5) /* more than any buffer on the way holds */

/* The states that the original library gives. */
enum {
    NEW = 0x200,
    SENT = 0x239,
    RECEIVED = 0x23a,
    TRUNCATED = 0x33a,
    SEND_CANCELLED = 0x2a9,
    RECEIVE_CANCELLED = 0x2aa,
    SEND_FAILED = 0x269,
    RECEIVE_FAILED = 0x26a,
};

struct PSCOM_req_user {
    uint32_t tag; /* the tag that a receive accepts */
};

struct endpoint {
    char text[64];
};

extern struct here {
    struct peer *peer;
    pscom_socket_t *socket;
    pscom_connection_t *con;
    struct endpoint far; /* the other process's */

    pscom_connection_t *accepted;
    int accepts, errors; /* calls of con_accept and con_error */
    pscom_op_t operation;
    pscom_err_t error;
} here;

#define PROGRESS_UNTIL(condition) WAIT_UNTIL((condition) || (pscom_test_any(), (condition)))

/* Starts the library, on loopback, and opens a socket whose callbacks fill in `here`. */
pscom_socket_t *open_socket(const char *name, uint64_t flags);
pscom_socket_t *open_listening(const char *name);
struct endpoint endpoint_of(pscom_socket_t *socket);
pscom_connection_t *connect_to(pscom_socket_t *socket, const char *endpoint, uint64_t flags);

/* Both ends get a listening socket and each other's endpoint, and then a connection if `flags`. */
void pair_up(void (*far_end)(void), uint64_t flags);

/* Closes all sockets, and waits for the far end, which closes its own once its function returns. */
void part(void);

/* As peer_await() and peer_meet(), but making progress. */
void await_step(const char *step);
void meet(const char *step);

/* Makes progress for QUIET_US, before a check that something has not happened. */
void progress_a_while(void);

/* The connection type that pscom should report for WEFT_TRANSPORT. */
pscom_con_type_t expected_type(void);

/* A message is a tag, and a pattern seeded with it. Requests own their data until release(). */
pscom_request_t *new_request(pscom_connection_t *con, uint32_t tag, size_t length);
pscom_request_t *post_send(pscom_connection_t *con, uint32_t tag, size_t length);
pscom_request_t *post_receive(pscom_connection_t *con, uint32_t tag, size_t room);
void release(pscom_request_t *request);

/* Both wait for the request, check it, and release it. */
void expect_state(pscom_request_t *request, pscom_req_state_t state);
void expect_message(pscom_request_t *request, uint32_t tag, size_t length);

void send_message(uint32_t tag, size_t length);
void receive_message(uint32_t tag, size_t length);

/* Diverts the library's log, for logged() to return. Call it before the library starts. */
void capture_log(void);
const char *logged(void);

#endif
