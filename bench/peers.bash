# SPDX-License-Identifier: BSD-3-Clause
# Measures UCX and libfabric with their own benchmarks, in the units of `weft bench`.
# It is a part of `run`, and uses its variables.
# shellcheck shell=bash disable=SC2154

peers=${PEERS:-${XDG_CACHE_HOME:-$HOME/.cache}/weft/peers}

# Distributions lag years behind, so current releases are measured where they can be had.
fetch_peers() {
    [[ -z ${PEERS:-} && ! -x $peers/bin/ucx_perftest ]] && command -v micromamba >/dev/null || return 0
    echo "Installing conda-forge's UCX and libfabric in $peers" >&2
    micromamba create -q -y -p "$peers" -c conda-forge ucx libfabric >&2 ||
        echo "That failed; measuring those on PATH." >&2
}

# Prints the ucx_perftest of `peers`, then the one on PATH.
ucx_programs() {
    PATH=$peers/bin:$PATH type -ap ucx_perftest | xargs -r realpath | uniq | head -n 2 || true
}

ucx_versions() {
    local program
    for program in $(ucx_programs); do
        "${program%/*}/ucx_info" -v | awk '/ersion/ { print $NF; exit }'
    done | paste -sd/
}

# Runs a command on the libraries in `peers`. UCX and libfabric have stable ABIs, so a program that
# was built against the system's older copies still works.
with_peers() {
    LD_LIBRARY_PATH=$peers/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

libfabric_version() {
    with_peers fi_info --version | sed -n 's/^libfabric: //p'
}

# iterations TRANSPORT TEST SIZE
# The peers' benchmarks take a count, not a time. Prints a count that lasts about `duration`.
iterations() {
    awk -v transport="$1" -v test="$2" -v size="$3" -v seconds="$duration" 'BEGIN {
        ns = transport == "tcp" ? 6000 + size / 5 : (test ~ /lat/ ? 200 : 50) + size / 20
        print int(seconds * 1e9 / (test ~ /lat/ ? 2 * ns : ns)) + 4
    }'
}

# serve PORT COMMAND...: starts a server, sets `server`, and returns once it listens.
serve() {
    taskset -c "${cpus[1]}" "${bounded[@]}" "${@:2}" >>"$log" 2>&1 &
    server=$!
    until [[ -n $(ss -Hltn "sport = :$1") ]]; do
        kill -0 "$server" 2>/dev/null || return 1
        sleep 0.005
    done
}

# run_client COMMAND...: runs the client of `server`, sets `output`, and waits for the server to exit.
run_client() {
    local status=0
    output=$(taskset -c "${cpus[0]}" "${bounded[@]}" "$@" 2>>"$log") || status=$?
    ((status == 0)) || kill "$server" 2>/dev/null
    wait "$server"
    return "$status"
}

# A random port below the kernel's ephemeral range.
pick_port() {
    echo $((20000 + RANDOM % 10000))
}

# On shm, a round's two runs take UCX's current release and the system's, since either may be quicker.
measure_ucx() {
    local programs port count command name=ucp_put_bw settings=(UCX_TLS='posix,self')
    mapfile -t programs < <(ucx_programs)
    [[ $2 != read-* ]] || name=ucp_get
    if [[ $1 == tcp ]]; then
        settings=(UCX_TLS=tcp UCX_TCP_{TX,RX}_SEG_SIZE=64k)
        programs=("${programs[0]}")
    fi
    port=$(pick_port)
    count=$(iterations "$@")
    command=(env UCX_NET_DEVICES=lo "${settings[@]}" "${programs[run % ${#programs[@]}]}" -p "$port" -f
        -t "$name" -s "$3" -n "$count" -w $((count / 6 + 1)))
    serve "$port" "${command[@]}" -c "${cpus[1]}" &&
        run_client "${command[@]}" -c "${cpus[0]}" 127.0.0.1 || return
    awk -v test="$2" -v size="$3" '/^ *[0-9]/ {
        us = $(NF - 4) >= 10 ? $(NF - 4) : 1e6 / $NF # the larger of time and rate has more digits
        print test ~ /lat/ ? us : test ~ /rate/ ? 1 / us : size / us / 1e3
    }' <<<"$output"
}

measure_libfabric() {
    local port command endpoint=rdm
    [[ $1 == shm ]] || endpoint=msg
    port=$(pick_port)
    command=(fi_pingpong -p "$1" -e "$endpoint" -S "$3" -I "$(iterations "$@")")
    with_peers serve "$port" "${command[@]}" -B "$port" &&
        with_peers run_client "${command[@]}" -P "$port" 127.0.0.1 || return
    awk '/^[0-9]/ { print $(NF - 1) }' <<<"$output"
}
