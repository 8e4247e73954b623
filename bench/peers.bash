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

# The ABI is stable, so the current library serves the programs on PATH.
with_libfabric() {
    LD_LIBRARY_PATH=$peers/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$@"
}

libfabric_version() {
    with_libfabric fi_info --version | sed -n 's/^libfabric: //p'
}

# ucx_setups TRANSPORT TEST SIZE
# UCX's defaults can be five times slower than its best, and which API, settings and release are best
# depends on the test. Prints a line for each that is known to matter: size, test, settings, program.
ucx_setups() {
    local transport=$1 test=$2 size=$3 segment=$(($3 > 1024 ? 1024 : 64))k programs names name
    mapfile -t programs < <(ucx_programs)
    case $test in
    send-lat) names=(tag_lat ucp_am_lat) ;;
    send-*) names=(tag_bw ucp_am_bw) ;;
    write-*) names=(ucp_put_bw) ;;
    read-*) names=(ucp_get) ;;
    esac
    for name in "${names[@]}"; do
        if [[ $transport == tcp ]]; then
            echo "$size $name UCX_TLS=tcp" UCX_TCP_{TX,RX}_SEG_SIZE=$segment "${programs[0]}"
            continue
        fi
        echo "$size $name UCX_TLS=posix,self ${programs[0]}"
        if [[ $test == send-* && $size -gt 1024 ]]; then
            echo "$size $name UCX_TLS=sm,self ${programs[0]}"
        elif [[ $test != send-* && ${#programs[@]} -gt 1 ]]; then
            echo "$size $name UCX_TLS=posix,self ${programs[1]}"
        fi
    done
}

# iterations TRANSPORT TEST SIZE
# These benchmarks take a count and not a time. This is one that lasts about `duration`.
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

# visit COMMAND...: runs the server's client, sets `output`, and sees the server end.
visit() {
    local status=0
    output=$(taskset -c "${cpus[0]}" "${bounded[@]}" "$@" 2>>"$log") || status=$?
    ((status == 0)) || kill "$server" 2>/dev/null
    wait "$server"
    return "$status"
}

# Below the ports that the kernel hands out.
pick_port() {
    echo $((20000 + RANDOM % 10000))
}

# run_ucx_batch TRANSPORT TEST LAUNCH: runs the tests of the file `batch`, each named by its size.
run_ucx_batch() {
    local port command
    port=$(pick_port)
    read -ra command <<<"env UCX_NET_DEVICES=lo $3 -p $port -f"
    serve "$port" "${command[@]}" -b "$batch" -c "${cpus[1]}" &&
        visit "${command[@]}" -b "$batch" -c "${cpus[0]}" 127.0.0.1 || return
    awk -v test="$2" '/^ *[0-9]/ {
        us = $(NF - 4) >= 10 ? $(NF - 4) : 1e6 / $NF # the larger of time and rate has more digits
        print $1, test ~ /lat/ ? us : test ~ /rate/ ? 1 / us : $1 / us / 1e3
    }' <<<"$output"
}

# run_ucx TRANSPORT TEST SETUP...
# It takes a second to start, so setups that differ only in size and test share a process.
run_ucx() {
    local setup size name launch count batch=$scratch/batch
    local -A batches
    for setup in "${@:3}"; do
        read -r size name launch <<<"$setup"
        count=$(iterations "$1" "$2" "$size")
        batches[$launch]+="$size -t $name -s $size -n $count -w $((count / 6 + 1))"$'\n'
    done
    for launch in "${!batches[@]}"; do
        printf %s "${batches[$launch]}" >"$batch"
        run_ucx_batch "$1" "$2" "$launch" || return
    done
}

# Successive runs take the setups in turn. A sweep has one run, so that takes them all.
measure_ucx() {
    local size setups
    mapfile -t setups < <(for size in "${@:3}"; do ucx_setups "$1" "$2" "$size"; done)
    [[ $# -gt 3 ]] || setups=("${setups[run % ${#setups[@]}]}")
    run_ucx "$1" "$2" "${setups[@]}"
}

measure_libfabric() {
    local size port command endpoint=rdm
    [[ $1 == shm ]] || endpoint=msg
    for size in "${@:3}"; do
        port=$(pick_port)
        command=(fi_pingpong -p "$1" -e "$endpoint" -S "$size" -I "$(iterations "$1" "$2" "$size")")
        with_libfabric serve "$port" "${command[@]}" -B "$port" &&
            with_libfabric visit "${command[@]}" -P "$port" 127.0.0.1 || return
        awk -v size="$size" '/^[0-9]/ { print size, $(NF - 1) }' <<<"$output"
    done
}
