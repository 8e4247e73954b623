#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Tests of the weft command itself, and of weft info, ping and run.
# shellcheck source=cases.bash
source "$(dirname "$0")/cases.bash"

test_help_lists_commands_that_each_have_examples() {
    expect 0 "$weft" --help
    mv out overview
    for command in bench info keygen ping run stat; do
        has overview "^  $command "
        expect 0 "$weft" "$command" --help
        has out "^Usage: weft $command"
        has out '^Examples:'
        has_lines out 0 '.{81}'
        is_empty err
    done
}

test_version_is_that_of_the_header() {
    expect 0 "$weft" --version
    has "$source_dir/include/weft.h" "WEFT_VERSION \"$(sed 's/^weft //' out)\""
}

test_bad_usage_is_explained() {
    refuses '^Usage: weft' "$weft"
    refuses "unknown command 'pong'" "$weft" pong
    refuses "unknown option '--fast'" "$weft" --fast
    refuses "weft info: unknown option '--fast'" "$weft" info --fast
    refuses "unknown option '-x'" "$weft" info -xy
    refuses "unexpected argument 'all'" "$weft" info all
    refuses 'give one address' "$weft" ping
    refuses '--count needs a value' "$weft" ping 127.0.0.1:0 --count
    refuses "--count takes a number .* not '0'" "$weft" ping --count 0 127.0.0.1:0
    refuses "--timeout takes seconds.* not 'nan'" "$weft" ping --timeout nan 127.0.0.1:0
    refuses 'host:port' "$weft" ping 127.0.0.1
    refuses 'pigeon' env WEFT_TRANSPORT=pigeon "$weft" info
    refuses 'name a program' "$weft" run --
}

test_lost_output_is_a_failure() {
    # shellcheck disable=SC2016 # the inner shell expands it
    expect 1 sh -c '"$0" --help >/dev/full' "$weft"
    has err 'cannot write'
}

test_info_shows_transports_settings_and_limits() {
    expect 0 "$weft" info
    has out '^  shm +works'
    has out '^  tcp +works'
    has out '^  WEFT_PEER_TIMEOUT '
    has out '^Limits'
    expect 0 env WEFT_TRANSPORT=' TCP ' "$weft" info
    has out '^  shm +not allowed'
    has out '^  tcp +works'
}

test_info_really_tries_each_transport() {
    unshare --net --map-root-user true || skip 'no network namespaces'
    # Loopback is down in a new namespace.
    expect 1 unshare --net --map-root-user "$weft" info
    has out '^  tcp +fails'
    has err 'no transport works'
}

test_ping_tells_the_transport_and_why() {
    listen "$examples/echo_server" 127.0.0.1:0
    expect 0 "$weft" ping "$address"
    has out "^$address answers over shm"
    has out '^  why +[^ ]'
    has out '^  round trip +min [0-9.]+, mean [0-9.]+, max [0-9.]+ us \(10 probes\)'
    expect 0 "$weft" ping --transport tcp --count 1 "$address"
    has out 'answers over tcp'
    has_lines server.log 1 .
}

test_ping_fails_where_nothing_listens() {
    find_deserted_address
    expect 1 "$weft" ping "$address"
    has err 'nothing listens'
}

test_ping_gives_up_on_a_stopped_listener() {
    listen "$examples/echo_server" 127.0.0.1:0
    kill -STOP "$server"
    await grep -q '^State:.*stopped' "/proc/$server/status"
    expect 1 "$weft" ping --timeout 0.1 "$address"
    has err 'no handshake came'
}

test_run_puts_its_own_drop_ins_first() {
    install_under 'a prefix'
    ln -s 'a prefix/bin/weft' link
    local drop_ins
    drop_ins="$(pwd -P)/a prefix/lib/weft/compat"
    expect 0 env LD_LIBRARY_PATH= ./link run -- printenv LD_LIBRARY_PATH
    [[ $(<out) == "$drop_ins" ]] || fail "$(<out)"
    expect 0 env LD_LIBRARY_PATH=/mine ./link run printenv LD_LIBRARY_PATH
    [[ $(<out) == "$drop_ins:/mine" ]] || fail "$(<out)"
}

test_run_never_falls_back_to_the_system_libraries() {
    install_under bare
    rmdir bare/lib/weft/compat
    expect 1 bare/bin/weft run -- true
    has err 'no drop-in libraries in .*/bare/lib/weft/compat'
    install_under a:b
    expect 1 env LD_LIBRARY_PATH="$build/lib" a:b/bin/weft run -- true
    has err "without ':'"
}

test_run_passes_on_arguments_status_and_signals() {
    install_under prefix
    expect 0 prefix/bin/weft run printf '[%s]' --help '' 'a b'
    has out '^\[--help\]\[\]\[a b\]$'
    expect 42 prefix/bin/weft run -- sh -c 'exit 42'
    start program prefix/bin/weft run -- \
        sh -c 'trap "exit 7" TERM; echo ready; while sleep 0.01; do :; done'
    await grep -q ready program.log
    kill "$pid"
    finish 7 "$pid"
}

test_run_fails_as_shells_do() {
    install_under prefix
    expect 127 prefix/bin/weft run -- ./absent
    has err "cannot run './absent': No such file"
    touch plain
    expect 126 prefix/bin/weft run -- ./plain
    has err 'Permission denied'
}

test_run_with_ofi_selects_the_provider_for_every_rank() {
    local folder=$PWD/prefix/lib/weft/libfabric
    install_under prefix
    expect 1 prefix/bin/weft run --ofi -- true
    has err 'no libfabric provider at .*install libfabric-dev'
    mkdir "$folder"
    touch "$folder/libweft-fi.so"
    expect 0 env -u LD_LIBRARY_PATH FI_PROVIDER=tcp OMPI_MCA_osc=sm WEFT_PEER_TIMEOUT=9 \
        prefix/bin/weft run --ofi env
    has out '^FI_PROVIDER=weft$'
    has out "^FI_PROVIDER_PATH=$folder$"
    has out '^OMPI_MCA_mtl=ofi$'
    has out '^OMPI_MCA_osc=sm$'
    has out '^OMPI_MCA_odls_base_num_threads=0$'
    has out '^PRTE_MCA_odls_base_num_threads=0$'
    has out '^MPIR_CVAR_CH4_NETMOD=ofi$'
    has out '^OMPI_MCA_orte_fork_agent=env .*FI_PROVIDER=weft'
    has out '^PRTE_MCA_odls_base_exec_agent=env .*WEFT_PEER_TIMEOUT=9'
    has_lines out 0 '^LD_LIBRARY_PATH='
    expect 1 env WEFT_KEY_FILE='my key' prefix/bin/weft run --ofi true
    has err 'cannot pass on WEFT_KEY_FILE=my key; use a value without spaces'
}

test_run_verbs_preloads_both_libraries() {
    local folder=$PWD/prefix/lib/weft/verbs
    install_under prefix
    expect 1 prefix/bin/weft run --verbs -- true
    has err 'no drop-in at .*install libibverbs-dev'
    refuses 'one of --ofi and --verbs' prefix/bin/weft run --verbs --ofi true
    [[ -z $WEFT_BUILD_SANITIZE && -d $build/lib/weft/verbs ]] || skip 'no library to preload'
    cp -r "$build/lib/weft/verbs" prefix/lib/weft
    LD_PRELOAD=libm.so.6 LD_LIBRARY_PATH=/else expect 0 prefix/bin/weft run --verbs env
    has out "^LD_PRELOAD=$folder/libibverbs.so.1:$folder/librdmacm.so.1:libm.so.6$"
    has out "^LD_LIBRARY_PATH=$folder:/else$"
    is_empty err
    mv prefix 'a space'
    expect 1 'a space/bin/weft' run --verbs true
    has err 'LD_PRELOAD cannot hold'
}

test_info_lists_the_drop_ins_that_are_installed() {
    install_under prefix
    cp "$build/lib/weft/compat/libpscom.so" prefix/lib/weft/compat
    expect 0 prefix/bin/weft info
    has out '^  pscom +installed +weft run -- PROGRAM$'
    has out '^  libibverbs +missing +build Weft again, with libibverbs-dev'
    has_lines out 1 ' installed '
    expect 0 "$weft" info
    has_lines out 3 '^  (DAT|pscom|EXTOLL) +installed '
}

run_cases
