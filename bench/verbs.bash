# SPDX-License-Identifier: BSD-3-Clause
# Measures perftest on the verbs drop-in, and weft bench beside it. docs/verbs.md has the method.
# It is a part of `run`, and uses its variables. Each function takes TRANSPORT TEST SIZE.
# shellcheck shell=bash disable=SC2154

measure_perftest() {
    local port command count options=(--report_gbits --noPeak)
    port=$(pick_port)
    count=$(iterations "$@")
    [[ $2 == *-bw ]] || options=()
    # A target that spins on its memory takes a thread switch for each write.
    [[ $2 != write-lat ]] || count=$(iterations tcp "$2" "$3")
    command=(env WEFT_TRANSPORT="$1" WEFT_INTERFACE=lo "$build/bin/weft" run --verbs --
        "ib_${2/-/_}" -F -p "$port" -s "$3" -n "$count" "${options[@]}")
    serve "$port" "${command[@]}" && run_client "${command[@]}" 127.0.0.1 || return
    awk -v test="$2" '/^ *[0-9]/ { print test ~ /lat/ ? $6 : $4 / 8 }' <<<"$output"
}

# Weft has no test in which the target spins on its memory, so a message stands in for that write.
measure_native() {
    weft_bench value "$1" "${2/write-lat/send-lat}" "$3" --registered --no-touch
}
