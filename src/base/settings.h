/* SPDX-License-Identifier: BSD-3-Clause */
/* A context's settings, from its options and the environment. */
#pragma once

#include "base/key.h"
#include "base/log.h"
#include "base/report.h"

enum {
    MAX_TRANSPORTS = 6,
    DEFAULT_WAITING_BYTES = 64 << 20,
    DEVICE_NAME_SIZE = 64,
    SHM_DIR_SIZE = 80, /* leaves room for a socket's name in sockaddr_un */
};

struct transport_list {
    const char *names[MAX_TRANSPORTS]; /* pointers from `known`, so they can be compared with == */
    size_t count;
};

struct settings {
    const struct transport_list *known;
    struct transport_list transports; /* allowed, in order of preference */
    struct log log;
    int64_t peer_timeout;
    size_t waiting_bytes;
    char shm_dir[SHM_DIR_SIZE];    /* empty for an abstract socket */
    char device[DEVICE_NAME_SIZE]; /* empty for any */
    char key_file[WEFT_TEXT_SIZE]; /* empty without a key; a long path is cut */
    uint8_t key[KEY_SIZE];
    int traffic_class; /* of RDMA connections; negative for the system's */
};

int settings_load(struct settings *settings, const weft_options *options,
                  const struct transport_list *known);
void settings_describe(const struct settings *settings, const struct reporter *reporter);

static inline bool settings_have_key(const struct settings *settings)
{
    return settings->key_file[0] != '\0';
}

bool transport_list_has(const struct transport_list *list, const char *name);
bool transport_list_equal(const struct transport_list *a, const struct transport_list *b);

/*
 * Keeps the transports that `option`, such as "tcp,shm", names, in that order. Fails if none is
 * left.
 */
int transport_list_narrow(struct transport_list *list, const char *option,
                          const struct settings *settings);

void transport_list_format(const struct transport_list *list, char *text, size_t size);
