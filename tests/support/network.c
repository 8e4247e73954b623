/* SPDX-License-Identifier: BSD-3-Clause */
/* Network namespaces that stand for hosts. They have no names, and vanish with their processes. */
#include "harness.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>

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

/* The kernel says so up to a second after the carrier comes. */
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

/* Not netem, which many kernels lack, and which tells a sender of what it drops. */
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
