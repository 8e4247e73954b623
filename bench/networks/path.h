/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A simulated network path with a delay and a rate, between two network namespaces. Each end is a
 * tun device, and threads of this process delay every packet, so TCP sees a real round trip. Unlike
 * netem, which many kernels lack, this keeps the bottleneck's queue outside the sender's network
 * stack, as on a real network.
 *
 * Functions return -1 on failure, with the cause in errno.
 */
#ifndef WEFT_BENCH_PATH_H
#define WEFT_BENCH_PATH_H

#include <stdbool.h>

#define PATH_DEVICE "cable"
#define PATH_NEAR "192.0.2.1"
#define PATH_FAR "192.0.2.2"

/* Each direction has the whole rate, and drops what would queue for more than 100 ms. */
struct path {
    double round_trip_ms;
    double mbit_per_second;
};

/*
 * Joins this thread's network namespace, which must be a private one, to the one that the
 * descriptor `far` names. The path lasts as long as this process.
 */
int path_open(const struct path *path, int far);

/* Whether path_open() failed because the system has no tun devices for this user. */
bool path_is_denied(int error);

#endif
