# SPDX-License-Identifier: BSD-3-Clause
# Measures UCX and libfabric with their own benchmarks, in the units of `weft bench`.
# The caller sets `cpus`, `duration`, `bounded` and `log`.
# shellcheck shell=bash disable=SC2154

peers=${XDG_CACHE_HOME:-$HOME/.cache}/weft/peers

# Distributions lag years behind, so current releases are measured where they can be had.
fetch_peers() {
    [[ ! -x $peers/bin/ucx_perftest ]] && command -v micromamba >/dev/null || return 0
    echo "Installing conda-forge's UCX and libfabric in $peers" >&2
    micromamba create -q -y -p "$peers" -c conda-forge ucx libfabric >&2 ||
        echo "That failed; measuring those on PATH." >&2
}

# Prints each ucx_perftest at hand, the current release first.
ucx_programs() {
    [[ ! -x $peers/bin/ucx_perftest ]] || echo "$peers/bin/ucx_perftest"
    command -v ucx_perftest || true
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
# depends on the test. Prints a line for each that is known to matter: program, test and settings.
ucx_setups() {
    local transport=$1 test=$2 segment=$(($3 > 1024 ? 1024 : 64))k programs names name
    mapfile -t programs < <(ucx_programs)
    case $test in
    send-lat) names=(tag_lat ucp_am_lat) ;;
    send-*) names=(tag_bw ucp_am_bw) ;;
    write-*) names=(ucp_put_bw) ;;
    read-*) names=(ucp_get) ;;
    esac
    for name in "${names[@]}"; do
        if [[ $transport == tcp ]]; then
            echo "${programs[0]} $name UCX_TLS=tcp UCX_TCP_TX_SEG_SIZE=$segment" \
                "UCX_TCP_RX_SEG_SIZE=$segment"
            continue
        fi
        echo "${programs[0]} $name UCX_TLS=posix,self"
        if [[ $test == send-bw || ($test == send-lat && $3 -gt 1024) ]]; then
            echo "${programs[0]} $name UCX_TLS=sm,self"
        elif [[ $test != send-* && ${#programs[@]} -gt 1 ]]; then
            echo "${programs[1]} $name UCX_TLS=posix,self"
        fi
    done
}

# iterations TRANSPORT TEST SIZE
# These benchmarks take a count and not a time. This is one that lasts about `duration`.
iterations() {
    awk -v transport="$1" -v test="$2" -v size="$3" -v seconds="$duration" 'BEGIN {
        ns = transport == "tcp" ? 6000 + size / 5 : (test ~ /lat/ ? 120 : 40) + size / 20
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

# measure_ucx TRANSPORT TEST SIZE RUN: successive runs take the setups in turn.
measure_ucx() {
    local setups program name settings port count command
    mapfile -t setups < <(ucx_setups "$@")
    read -r program name settings <<<"${setups[$4 % ${#setups[@]}]}"
    port=$(pick_port)
    count=$(iterations "$@")
    read -ra command <<<"env UCX_NET_DEVICES=lo $settings $program -p $port"
    serve "$port" "${command[@]}" -c "${cpus[1]}" &&
        visit "${command[@]}" 127.0.0.1 -c "${cpus[0]}" -t "$name" -s "$3" -n "$count" \
            -w $((count / 6 + 1)) -f || return
    awk -v test="$2" -v size="$3" '
        # Of the time and the rate, the larger has more digits.
        /^ *(Final:)? *[0-9]/ { us = $(NF - 4) >= 10 ? $(NF - 4) : 1e6 / $NF }
        END { if (us) print test ~ /lat/ ? us : test ~ /rate/ ? 1 / us : size / us / 1e3 }
    ' <<<"$output"
}

# measure_libfabric TRANSPORT send-lat SIZE
measure_libfabric() {
    local port endpoint=rdm
    [[ $1 == shm ]] || endpoint=msg
    port=$(pick_port)
    local command=(fi_pingpong -p "$1" -e "$endpoint" -S "$3" -I "$(iterations "$@")")
    with_libfabric serve "$port" "${command[@]}" -B "$port" &&
        with_libfabric visit "${command[@]}" -P "$port" 127.0.0.1 || return
    awk '/^[0-9]/ { print $(NF - 1) }' <<<"$output"
}
