/* SPDX-License-Identifier: BSD-3-Clause */
/* Network namespaces that stand for hosts. They have no names, and vanish with their processes. */
#include "harness.h"

#include <errno.h>
#include <fcntl.h>
#include <path.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#define IP(...) RUN("ip", __VA_ARGS__)

void network_isolate(void)
{
    if (unshare(CLONE_NEWNET) < 0)
        skip_because("no privilege to make a network namespace");
    if (!IP("link", "set", "lo", "up"))
        skip_because("the ip command does not work");
}

void network_join(struct peer *peer, bool near)
{
    char far[16];
    snprintf(far, sizeof(far), "%d", peer_pid(peer));
    peer_meet(peer, "isolated");
    if (near && !IP("link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", far))
        skip_because("this kernel has no veth devices");
    peer_meet(peer, "cable laid");
    assert_true(
        IP("address", "add", near ? NETWORK_NEAR "/24" : NETWORK_FAR "/24", "dev", "cable"));
    assert_true(IP("link", "set", "cable", "up"));
    peer_meet(peer, "cable up");
}

/* Writes 0 or an errno to `report`, then carries the path until its parent ends. */
static _Noreturn void carry_path(const struct path *path, int far_pid, int report)
{
    char name[32];
    snprintf(name, sizeof(name), "/proc/%d/ns/net", far_pid);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    int error = path_open(path, open(name, O_RDONLY | O_CLOEXEC)) < 0 ? errno : 0;
    if (write(report, &error, sizeof(error)) != sizeof(error) || error)
        _exit(1);
    for (;;)
        pause();
}

/* A process of its own keeps the path's threads and descriptors out of the test's counts. */
static void lay_path(const struct path *path, int far_pid)
{
    int ends[2];
    int error;
    assert_int_equal(pipe(ends), 0);
    pid_t carrier = fork();
    assert_true(carrier >= 0);
    if (carrier == 0)
        carry_path(path, far_pid, ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], &error, sizeof(error)), sizeof(error));
    close(ends[0]);
    if (path_is_denied(error))
        skip_because("no privilege to make a tun device");
    assert_int_equal(error, 0);
}

void network_join_by_path(struct peer *peer, bool near, double round_trip_ms, double mbit)
{
    assert_string_equal(PATH_FAR, NETWORK_FAR);
    peer_meet(peer, "isolated");
    if (near)
        lay_path(&(struct path){ round_trip_ms, mbit }, peer_pid(peer));
    peer_meet(peer, "cable up");
}

/* The kernel sets operstate to "up" as much as a second after the carrier appears. */
static bool cable_is_running(void)
{
    FILE *state = fopen("/sys/class/net/cable/operstate", "re");
    char text[16] = "";
    assert_non_null(state);
    bool running = fgets(text, sizeof(text), state) && strcmp(text, "up\n") == 0;
    fclose(state);
    return running;
}

/* UCX lists devices from sysfs, which shows the namespace of whoever mounted it. */
void network_show_to_ucx(void)
{
    mounts_isolate();
    if (mount("sysfs", "/sys", "sysfs", 0, NULL) < 0)
        skip_because("no privilege to mount sysfs");
    setenv("UCX_NET_DEVICES", "cable", 1);
    WAIT_UNTIL(cable_is_running());
}

void network_slow_down(const char *rate)
{
    if (!RUN("tc", "qdisc", "add", "dev", "cable", "root", "tbf", "rate", rate, "burst", "16k",
             "limit", "4m"))
        skip_because("tc cannot limit the rate");
}

/* With no address and no forwarding, the kernel discards packets, and the carrier stays up. */
void network_fall_silent(void)
{
    assert_true(IP("address", "flush", "dev", "cable"));
}

/* Not netem, which many kernels lack, and which reports its drops to the sending socket. */
void network_lose(unsigned percent)
{
    char rules[256];
    snprintf(rules, sizeof(rules),
             "add table ip loss; add chain ip loss in { type filter hook input priority 0; }; "
             "flush chain ip loss in; "
             "add rule ip loss in iif cable numgen random mod 100 offset 1 <= %u drop",
             percent);
    /* Otherwise a burst of segments would cross as one packet. */
    assert_true(IP("link", "set", "cable", "gso_max_segs", "1"));
    if (!RUN("nft", rules))
        skip_because("nft cannot drop packets");
}
