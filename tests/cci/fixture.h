/* SPDX-License-Identifier: BSD-3-Clause */
/* What the CCI tests share. Most tests keep both endpoints in one process. */
#ifndef TESTS_CCI_FIXTURE_H
#define TESTS_CCI_FIXTURE_H

#include "harness.h"

#include <cci.h>

#define assert_ok(call) assert_int_equal(call, CCI_SUCCESS)
#define TAG(number) ((void *)(uintptr_t)(number))

#define LOOPBACK_CONFIG "[lo]\ntransport = tcp\nip = " LOOPBACK "\n"

enum { URI_SIZE = 256 };

/* An endpoint with one connection, whose `context` points back to this struct. */
struct side {
    cci_endpoint_t *endpoint;
    cci_os_handle_t fd;
    cci_connection_t *connection;
    char uri[URI_SIZE];
};

/* Points CCI_CONFIG at a file with these bytes. */
void use_config(const void *text, size_t length);

/* cci_init(), which must succeed; with no configuration if `config` is null. */
void start_library(const char *config);

/* An endpoint with an OS handle, on the best device. Starts the library for loopback if need be. */
void open_side(struct side *side);

void get_uri(cci_endpoint_t *endpoint, char uri[URI_SIZE]);
uint32_t get_number(cci_opt_handle_t *handle, cci_opt_name_t name);
int set_number(cci_opt_handle_t *handle, cci_opt_name_t name, uint32_t value);

/* Both wait for the next event. The caller passes it to cci_return_event(). */
cci_event_t *next_event(const struct side *side);
cci_event_t *expect_event(const struct side *side, cci_event_type_t type);

/* Each takes the next event, checks it and passes it to cci_return_event(). */
void expect_send(const struct side *side, const void *context, int status);
void expect_message(const struct side *side, const void *data, size_t length);
void expect_refusal(const struct side *side, int status);
void expect_no_event(const struct side *side);

/* The steps of a connection. The last two set `connection`. */
void request(struct side *client, const char *uri, cci_conn_attribute_t attribute);
void accept_next(struct side *server);
void expect_connected(struct side *client);

void join(struct side *client, struct side *server, cci_conn_attribute_t attribute);

/* Opens both sides, and joins them by a reliable, ordered connection. */
void open_pair(struct side *client, struct side *server);

/* Gives the connection a send timeout, so that sends wait for acknowledgement on any transport. */
void insist_on_acknowledgements(const struct side *side);

/* Connects to a server in a new process, which makes no further call. */
struct peer *open_with_idle_server(struct side *client);

#endif
