# SPDX-License-Identifier: BSD-3-Clause
# Measures Open MPI on the libfabric provider and on its other transports. docs/mpi.md has the method.
# It is a part of `run`, and uses its variables. Each function takes TRANSPORT TEST SIZE.
# shellcheck shell=bash disable=SC2154

# on_two_ranks TEST SIZE [LAUNCHER...]
on_two_ranks() {
    limited "${@:3}" mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none \
        --mca mpi_yield_when_idle 0 \
        -n 1 taskset -c "${cpus[0]}" "$build/bench/mpi" "$1" "$2" "$duration" : \
        -n 1 taskset -c "${cpus[1]}" "$build/bench/mpi" "$1" "$2" "$duration" | tail -n 1
}

measure_provider() {
    WEFT_TRANSPORT=$1 WEFT_INTERFACE=lo on_two_ranks "$2" "$3" "$build/bin/weft" run --ofi --
}

measure_own() {
    local -A btl=([shm]=vader [tcp]=tcp)
    OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,${btl[$1]} OMPI_MCA_btl_tcp_if_include=lo on_two_ranks "$2" "$3"
}

measure_pml_ucx() {
    local -A transports=([shm]=sm [tcp]=tcp)
    OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any UCX_NET_DEVICES=lo \
        UCX_TLS=self,${transports[$1]} with_peers on_two_ranks "$2" "$3"
}

# The tcp provider is the system's: that of libfabric 2.6 finds no interface in the namespace.
measure_stock_ofi() {
    local -x OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi
    if [[ $1 == tcp ]]; then
        OMPI_MCA_mtl_ofi_provider_include='tcp;ofi_rxm' FI_TCP_IFACE=lo on_two_ranks "$2" "$3"
    else
        OMPI_MCA_mtl_ofi_provider_include=shm with_peers on_two_ranks "$2" "$3" \
            env LD_PRELOAD="$(realpath "$build/bench/libany_scope.so")"
    fi
}
