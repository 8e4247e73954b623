# SPDX-License-Identifier: BSD-3-Clause
# What the tests of stock programs share. The script runs itself again in a network namespace of
# its own, so the programs keep their default ports, and their traffic cannot leave.
# shellcheck shell=bash disable=SC2034,SC2154

skip_all() {
    echo "ok - stock programs # SKIP $1"
    exit 0
}

if [[ ! -v IN_OWN_NETWORK ]]; then
    [[ -z ${WEFT_BUILD_SANITIZE:-} ]] || skip_all "a sanitizer's library cannot be preloaded"
    error=$(unshare --map-root-user --net ip link add cable type veth peer name far 2>&1) ||
        skip_all "$error"
    IN_OWN_NETWORK=1 exec unshare --map-root-user --net "$0" "$@"
fi

# shellcheck source=../cli/cases.bash
source "$(dirname "${BASH_SOURCE[0]}")/../cli/cases.bash"
export WEFT_TRANSPORT=$1

# libfabric passes over loopback.
host=192.0.2.1
ip link set lo up
ip link add cable type veth peer name spare
ip address add $host/24 dev cable
ip link set cable up
ip link set spare up

ulimit -l 0
run=(setpriv --bounding-set=-all --inh-caps=-all "$weft" run --verbs --)

need() {
    command -v "$1" >/dev/null || skip "$1 is not installed"
}

lacks() {
    ! grep -Eq -- "$2" "$1" || fail "'$2' in $1:" "$(cat "$1")"
}

# The TCP port that holds a port of RDMA_PS_TCP.
cm_port() {
    echo $(($1 + 9100))
}

listens_at() {
    [[ $(ss --listening --tcp --no-header "sport = $1") ]]
}

# Between its bind and its listen, an RDMA server has the TCP port but rejects requests.
is_waiting() {
    local task
    for task in $(pstree_of "$1"); do
        [[ $(cut -d' ' -f3 "/proc/$task/stat") == S ]] || return 1
    done
}

pstree_of() {
    local child
    echo "$1"
    for child in $(<"/proc/$1/task/$1/children"); do
        pstree_of "$child"
    done
}

# serve PORT COMMAND...: starts a server, and waits until it listens at that TCP port.
serve() {
    need "$2"
    start server "${run[@]}" "${@:2}"
    server=$pid
    await listens_at "$1"
    await is_waiting "$server"
}

# client COMMAND...: both it and the server must succeed.
client() {
    expect 0 ${on_far_host:+nsenter --target "$far_host" --net} "${run[@]}" "$@"
    finish 0 "$server"
}

# pair PORT COMMAND... -- CLIENT_ARGUMENT...
pair() {
    local command=()
    while [[ $2 != -- ]]; do
        command+=("$2")
        set -- "$1" "${@:3}"
    done
    serve "$1" "${command[@]}"
    client "${command[@]}" "${@:3}"
}

has_own_network() {
    [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# Makes a second host, 192.0.2.2, for `on_far_host`.
add_far_host() {
    local near=near$BASHPID
    start far unshare --net sleep infinity
    far_host=$pid
    await has_own_network "$far_host"
    ip link add "$near" type veth peer name cable netns "$far_host"
    ip link set "$near" up
    ip route replace 192.0.2.2 dev "$near"
    nsenter --target "$far_host" --net sh -c \
        'ip link set lo up && ip address add 192.0.2.2/24 dev cable && ip link set cable up'
}
