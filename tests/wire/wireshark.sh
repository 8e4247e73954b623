#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the Wireshark dissector. A relay records the traffic, so they need no right to capture.
# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

dissector=$build/share/weft/wireshark/weft.lua
port=40001

# record [VERSION]: leaves a real exchange in the file `traffic`, a segment a line.
record() {
    command -v tshark >/dev/null || skip 'it needs tshark'
    need_storage
    expect 0 env -u TEST_ONLY "$build/tests/wire/wire_record" traffic "${1:-2}"
}

# shark FILE OPTION...: runs tshark on such lines, with none of the user's own settings.
shark() {
    expect 0 text2pcap -r '^(?<dir>[<>]) (?<data>[0-9a-f]+)$' -T "40000,$port" "$1" capture
    expect 0 env HOME="$PWD" XDG_CONFIG_HOME="$PWD" \
        tshark -n -X "lua_script:$dissector" -r capture "${@:2}"
    ! grep -m 3 'Lua Error' out err || fail 'the dissector broke'
}

# dissect FILE OPTION...: writes a line for each frame to FILE.frames, with its fields as NAME=VALUE.
dissect() {
    shark "$@" -Y weft -T pdml
    awk '/<proto name="weft"/ { printf "\n" }
        match($0, /<field name="weft\.[a-z_.]+/) {
            name = substr($0, RSTART + 18, RLENGTH - 18)
            value = match($0, / show="[^"]*/) ? substr($0, RSTART + 7, RLENGTH - 7) : ""
            if (name !~ /^flags\./) printf "%s=%s ", name, value
            else if (value == 1 || value == "True") printf "%s ", toupper(substr(name, 7))
        }
        END { printf "\n" }' out | sed 1d >"$1.frames"
}

# recut SIZE <TRAFFIC: each side's bytes, in segments of that size.
recut() {
    awk -v digits=$(($1 * 2)) '{ bytes[$1] = bytes[$1] $2 }
        END {
            for (side in bytes)
                for (at = 1; at <= length(bytes[side]); at += digits)
                    print side, substr(bytes[side], at, digits)
        }'
}

access='address=0x[0-9a-f]{16}' key='key=0x[0-9a-f]{8}'

# shows FILE <PATTERNS: each pattern matches a frame, and no frame has a warning.
shows() {
    local frame
    dissect "$1"
    has_lines "$1.frames" 0 'malformed|unknown'
    while read -r frame; do
        has "$1.frames" "^$frame \$"
    done
}

test_every_frame_type_of_version_2_is_shown_with_its_fields() {
    record
    shows traffic <<END
magic=WEFT oldest_version=1 newest_version=2 features=0x0+ window=262144
type=48 .* granted=0 length=8 pipe=tcp
type=49 .* status=-20 why=.*WEFT_TRANSPORT.*
type=50 .* why=shm was passed over .*
type=33 flags=0x10 PROBE length=8 channel=0 sender_channel=1 domain=0
type=35 flags=0x00 length=0 channel=1 status=0
type=35 flags=0x04 ARGUMENT length=7 channel=2 status=-18 private_data=67:6f:20:61:77:61:79
type=34 .* channel=3 sender_channel=1 domain=7 private_data=[0-9a-f:]{47}
type=1 flags=0x00 length=4 channel=1 data=70:69:6e:67
type=1 flags=0x04 IMMEDIATE ARGUMENT length=4 channel=3 immediate=0x11223344 data=70:6f:6e:67
type=1 .* EXTENDED WANT_ACK .*length=16384 .* whole_length=16388 data=73:73:.*
type=16 flags=0x00 length=4 channel=1 data=74:61:69:6c
type=18 flags=0x40 DONE length=0 channel=3 done=2
type=3 .* immediate=0x11223344 $key $access whole_length=3 data=77:77:77
type=4 .* $key $access whole_length=8
type=5 .* $key $access operand=40
type=6 .* $key $access operand=2
type=7 .* $key $access operand=99 compare=42
type=17 .* length=8 .* data=2a(:00){7}
type=8 flags=0x09 EXTENDED DURABLE .* $key $access whole_length=0
type=32 .* CREDIT length=4 .* status=-31 limit=262272 receives=0 culprit=1
type=36 .* sender_channel=5
type=37 flags=0x00 length=0 channel=0
type=19 flags=0x42 WANT_ACK DONE .*
END
}

test_frames_that_the_scene_lacks_are_shown_too() {
    record
    {
        head -n 1 traffic | cut -c 1-34
        tr -d _ <<END
< 26_04_0000_00000000_02000000
< 27_04_0000_00000000_efbeadde
< 12_48_0000_05000000_00000100
< 03_0d_0000_05000000_07000000_efbeadde_0010000000000000_0002000000000000
< 10_80_0000_05000000_03000000_616263
< 21_20_0800_00000000_0040000000000000_0000000000000000_06000000_00000000
< 12_64_0000_05000000_09000000_01000000_0050000000000000_0300000000000000
< 13_04_0000_05000000_02000000
< 04_11_0000_05000000_efbeadde_0010000000000000_0800000000000000
< 11_04_0000_05000000_e1ffffff
END
    } >rare
    shows rare <<END
type=38 .* closes=2
type=39 .* key=0xdeadbeef
type=18 flags=0x48 BUSY DONE length=0 channel=5 done=65536
type=3 .* PLACED length=0 channel=5 immediate=0x0+7 key=0xdeadbeef address=0x0+1000 whole_length=512
type=16 flags=0x80 LONG_LENGTH channel=5 length=3 data=61:62:63
type=33 flags=0x20 CREDIT length=8 channel=0 limit=16384 receives=0 sender_channel=6 domain=0
type=18 flags=0x64 ARGUMENT CREDIT DONE length=0 channel=5 done=9 window_flags=1 limit=20480 receives=3
type=19 flags=0x04 ARGUMENT length=0 channel=5 window_flags=2
type=4 flags=0x11 EXTENDED MAY_FAIL length=0 channel=5 key=0xdeadbeef .* whole_length=8
type=17 flags=0x04 ARGUMENT length=0 channel=5 status=-31
END
    shark rare
    has out ' ACK id=5 RECALL$'
    has out ' FIN id=5 RECALLED$'
    has out ' REPLY id=5 WEFT_E_RANGE$'
}

test_every_frame_type_of_version_1_is_shown_with_its_fields() {
    record 1
    shows traffic <<END
magic=WEFT oldest_version=1 newest_version=1 features=0x0+ window=262144
type=48 .* pipe=shm question=[0-9a-f:]+
type=49 .* status=-20 why=.*WEFT_TRANSPORT.*
type=48 .* length=8 pipe=tcp
type=49 .* length=0 status=0
type=50 .* why=shm was passed over .*
type=33 flags=0x10 PROBE .* sender_channel=1 domain=0
type=35 .* channel=2 .* status=-18 private_data=67:6f:20:61:77:61:79
type=34 .* channel=3 .* sender_channel=1 domain=7 private_data=[0-9a-f:]{47}
type=1 flags=0x04 IMMEDIATE done=1 channel=3 granted=132 length=4 immediate=0x11223344 data=70:6f:6e:67
type=1 flags=0x03 EXTENDED WANT_ACK .* length=16384 .* whole_length=16388 .* data=73:73:.*
type=16 .* length=4 data=74:61:69:6c
type=18 flags=0x00 done=2 channel=3 granted=16648 length=0
type=3 flags=0x05 EXTENDED IMMEDIATE .* immediate=0x11223344 $access whole_length=3 $key data=77:77:77
type=4 .* $access whole_length=8 $key
type=5 .* $access operand=40 $key
type=6 .* $access operand=2 $key
type=7 .* $access operand=99 $key compare=42
type=17 .* length=8 data=2a(:00){7}
type=8 flags=0x09 EXTENDED DURABLE .* $key
type=32 flags=0x20 CULPRIT .* status=-31 culprit=1
type=36 .* sender_channel=5
type=37 .* length=0
type=19 flags=0x02 WANT_ACK .*
END
}

test_the_older_hello_decides_the_version() {
    local side
    record 1
    dissect traffic
    for side in '<' '>'; do
        sed "s/^$side 5745465401000100/$side 5745465401000200/" traffic >other
        dissect other
        has_lines other.frames 1 newest_version=2
        diff <(grep -v magic traffic.frames) <(grep -v magic other.frames) || fail "with $side newer"
    done
}

test_frames_are_found_however_the_segments_are_cut() {
    local version size
    for version in 1 2; do
        record $version
        dissect traffic
        (($(wc -l <traffic.frames) >= $(grep -c '^[DL]:' "$source_dir/tests/wire/version-1.txt"))) ||
            fail 'frames are missing'
        for size in 5 23 1460 60000; do
            recut $size <traffic >other
            dissect other
            diff <(sort traffic.frames) <(sort other.frames) || fail "in segments of $size bytes"
        done
    done
}

test_the_summary_names_each_frame_of_a_segment() {
    record
    recut 30000 <traffic >other
    shark other
    has out 'Weft +[0-9]+ HELLO, OFFER len=[0-9]+ WEFT_E_NO_TRANSPORT, OFFER WEFT_OK, REJECT id=1 '
    has out 'Weft +[0-9]+ WRITE id=1 len=16384, DATA id=1 len=4, FLUSH id=1, '
}

test_it_can_be_preferred_to_the_owner_of_a_port() {
    record
    dissect traffic
    cp traffic other
    port=7000 dissect other -o tcp.try_heuristic_first:TRUE
    cmp traffic.frames other.frames
}

test_other_traffic_is_left_alone_unless_asked() {
    record
    tail -n 5 traffic >late
    dissect late
    is_empty late.frames
    dissect late -d "tcp.port==$port,weft"
    has late.frames '^type=19 '
    record 1
    tail -n 5 traffic >late
    dissect late -d "tcp.port==$port,weft" -o weft.version:1
    has late.frames '^type=19 .* granted=[1-9]'
}

# shellcheck disable=SC2016 # the backquotes are Markdown's
test_each_filter_in_the_manual_finds_something() {
    local filter filters
    record
    mapfile -t filters < <(sed -n 's/^|.*| `\(weft\..*\)` |$/\1/p' "$source_dir/docs/wireshark.md")
    ((${#filters[@]} > 0)) || fail 'no filters'
    for filter in "${filters[@]}"; do
        shark traffic -Y "$filter"
        [[ -s out ]] || fail "nothing matches $filter"
    done
}

test_bad_frames_are_marked() {
    record
    {
        head -n 1 traffic | cut -c 1-34
        echo '< 6300010000000000ff'
        echo '< 2100020000000000ffff'
        echo '< 0180000000000000ffffffff'
        echo '< 2500000000000000'
    } >bad
    dissect bad
    has bad.frames '^unknown.* type=99 .*data=ff'
    has_lines bad.frames 1 unknown
    has_lines bad.frames 2 malformed
    has bad.frames '^type=37 '
}

run_cases
