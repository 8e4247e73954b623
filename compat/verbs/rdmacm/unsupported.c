/* SPDX-License-Identifier: BSD-3-Clause */
/* The names that librdmacm must export, and does not serve: multicast, and rsockets. */
#include "unsupported.h"

/* clang-format off */
FAILS_WITH_MINUS_1(rdma_join_multicast) FAILS_WITH_MINUS_1(rdma_join_multicast_ex)
FAILS_WITH_MINUS_1(rdma_leave_multicast) FAILS_WITH_MINUS_1(raccept) FAILS_WITH_MINUS_1(rbind)
FAILS_WITH_MINUS_1(rclose) FAILS_WITH_MINUS_1(rconnect) FAILS_WITH_MINUS_1(repoll_create)
FAILS_WITH_MINUS_1(repoll_ctl) FAILS_WITH_MINUS_1(repoll_wait) FAILS_WITH_MINUS_1(rfcntl)
FAILS_WITH_MINUS_1(rgetpeername) FAILS_WITH_MINUS_1(rgetsockname) FAILS_WITH_MINUS_1(rgetsockopt)
FAILS_WITH_MINUS_1(riomap) FAILS_WITH_MINUS_1(riounmap) FAILS_WITH_MINUS_1(riowrite)
FAILS_WITH_MINUS_1(rlisten) FAILS_WITH_MINUS_1(rpoll) FAILS_WITH_MINUS_1(rread)
FAILS_WITH_MINUS_1(rreadv) FAILS_WITH_MINUS_1(rrecv) FAILS_WITH_MINUS_1(rrecvfrom)
FAILS_WITH_MINUS_1(rrecvmsg) FAILS_WITH_MINUS_1(rselect) FAILS_WITH_MINUS_1(rsend)
FAILS_WITH_MINUS_1(rsendmsg) FAILS_WITH_MINUS_1(rsendto) FAILS_WITH_MINUS_1(rsetsockopt)
FAILS_WITH_MINUS_1(rshutdown) FAILS_WITH_MINUS_1(rsocket) FAILS_WITH_MINUS_1(rwrite)
FAILS_WITH_MINUS_1(rwritev)
