#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Stock Open MPI, hpcc, NetPIPE and fi_pingpong on the provider. `make test-mpi` runs this.
# They listen on every interface, so they get a network namespace with only loopback.
PATH=$PATH:/usr/sbin:/sbin
if [[ -z ${MPI_TEST_ISOLATED:-} ]]; then
    if ! unshare --net --map-root-user true; then
        echo 'ok - Open MPI on the provider # SKIP network namespaces are not allowed here'
        exit 0
    fi
    MPI_TEST_ISOLATED=1 exec unshare --net --map-root-user "$0"
fi
ip link set lo up

# shellcheck source=../cli/cases.bash
source "$(dirname "$0")/../cli/cases.bash"

job=$build/tests/libfabric/mpi_job
on_weft=("$weft" run --ofi --)
mpirun=("${on_weft[@]}" mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none
    --mca mpi_yield_when_idle 1)
export WEFT_LOG=info

# on_each_transport FUNCTION: Weft's log, in the file err, shows which transport carried the run.
on_each_transport() {
    local transport
    for transport in shm tcp; do
        WEFT_TRANSPORT=$transport "$1"
        has err "over $transport"
    done
}

run_hpcc() {
    # The order of the matrix, its block size, and a grid of 2 by 2.
    printf '%s\n' - - HPL.out 8 1 400 1 40 0 1 2 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0 \
        >hpccinf.txt
    rm -f hpccoutf.txt
    expect 0 "${mpirun[@]}" -n 4 hpcc
    has hpccoutf.txt '^Success=1$'
    has hpccoutf.txt '^HPL_N=400$'
    has hpccoutf.txt '^MPIRandomAccess_Errors=0$'
    has hpccoutf.txt '^PTRANS_residual=0$'
    has_lines hpccoutf.txt 0 FAILED
}

test_hpcc_verifies_its_results() {
    on_each_transport run_hpcc
}

run_netpipe() {
    expect 0 "${mpirun[@]}" -n 2 NPopenmpi -i -n 10 -u 4200000 -o np.out
    cat out err >all
    has all '3145729 bytes .* Integrity check passed'
    has_lines all 0 'check failed'
}

test_netpipe_finds_every_size_intact() {
    on_each_transport run_netpipe
}

is_listening() {
    [[ -n $(ss -Hltn "sport = :$1") ]]
}

run_pingpong() {
    local type
    for type in rdm msg; do
        local pingpong=("${on_weft[@]}" fi_pingpong -p weft -e "$type" -c -I 3 -S 70000)
        start server "${pingpong[@]}"
        await is_listening 47592
        expect 0 "${pingpong[@]}" 127.0.0.1
        finish 0 "$pid"
        has out '^68k +3 +=3 '
    done
}

test_fi_pingpong_checks_its_data_on_both_types_of_endpoint() {
    on_each_transport run_pingpong
}

run_crowd() {
    expect 0 "${mpirun[@]}" -n 32 "$job"
    has out '^32 ranks agree$'
}

test_32_ranks_finish() {
    on_each_transport run_crowd
}

# A long PATH widens the race between the threads that would start the ranks; see cli/run.c.
test_32_ranks_start_with_a_long_path() {
    PATH=$(printf '/nowhere/%d:' {1..2000})$PATH
    for _ in 1 2 3; do
        expect 0 "${mpirun[@]}" -n 32 echo started
        has_lines out 32 '^started$'
    done
}

test_many_short_jobs_finish() {
    for _ in 1 2 3 4 5 6 7 8; do
        expect 0 "${mpirun[@]}" -n 4 "$job"
        has out '^4 ranks agree$'
    done
}

# Sets `elapsed` to the milliseconds from the death to the job's end. The job has its own /dev/shm.
run_with_a_death() {
    local status=0
    # shellcheck disable=SC2016 # the inner shell expands these
    unshare --mount sh -c 'mount -t tmpfs tmpfs /dev/shm || exit
        "$@"; status=$?; date +%s%3N >ended; ls -A /dev/shm >left; exit $status' - \
        timeout "$patience" "${mpirun[@]}" --mca odls_base_sigkill_timeout 0 -n 4 "$job" die \
        >out 2>err || status=$?
    has out '^dying at [0-9]+ ms$'
    [[ $status != @(0|124) ]] || fail "the job exited with $status:" "$(cat out err)"
    is_empty left
    elapsed=$(($(<ended) - $(sed -n 's/^dying at \(.*\) ms$/\1/p' out)))
}

# A busy machine can only delay the end, so the best of five runs counts.
end_a_job_quickly() {
    local elapsed
    for _ in 1 2 3 4 5; do
        run_with_a_death
        ((elapsed >= 1000)) || return 0
    done
    fail "the job ended $elapsed ms after its rank was killed"
}

test_a_killed_rank_ends_the_job_within_a_second_and_leaves_no_file() {
    on_each_transport end_a_job_quickly
}

is_in_another_namespace() {
    [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# Makes a second host, 192.0.2.2, and an ssh that reaches it with an empty environment.
make_far_host() {
    start far unshare --net --uts sleep 300
    await is_in_another_namespace "$pid"
    ip link add "near$pid" type veth peer name far netns "$pid"
    ip address add 192.0.2.1/24 dev "near$pid"
    ip link set "near$pid" up
    nsenter --target "$pid" --net --uts sh -ec \
        'hostname far; ip link set lo up; ip address add 192.0.2.2/24 dev far; ip link set far up'
    cat >agent <<END
#!/bin/sh
shift
exec nsenter --target $pid --net --uts env -i PATH="$PATH" sh -c "\$*"
END
    chmod +x agent
}

test_a_job_across_hosts_mixes_shm_with_tcp_or_with_a_key() {
    make_far_host
    local across=("${mpirun[@]}" --mca plm_rsh_agent "$PWD/agent" --host '192.0.2.1:2,192.0.2.2:2'
        -x PATH -n 4 "$job")
    expect 0 "${across[@]}"
    has out '^4 ranks agree$'
    has err '192.0.2.1.* over shm'
    has err '192.0.2.2.* over shm'
    has err 'over tcp'

    "$weft" keygen key >/dev/null
    WEFT_KEY_FILE=$PWD/key expect 0 "${across[@]}"
    has out '^4 ranks agree$'
    has err 'over tls'
    has_lines err 0 'over tcp'
}

test_the_provider_is_not_picked_up_unasked() {
    expect 0 "$weft" run -- fi_info -l
    has_lines out 0 weft
    expect 0 "${on_weft[@]}" fi_info -l
    has out '^weft:'
}

run_cases
