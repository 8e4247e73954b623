# A vendor's library asks for the private version of the rdma-core that built it. Empty nodes for
# all of those let it load. The names themselves have no version, and so match any.
foreach(version RANGE 25 99)
  string(APPEND private_nodes "IBVERBS_PRIVATE_${version} { };\n")
endforeach()
configure_file(libibverbs.map.in libibverbs.map @ONLY)

weft_add_verbs_library(weft_ibverbs ibverbs ${CMAKE_CURRENT_BINARY_DIR}/libibverbs.map
  ah.c async.c batch.c buffer.c channel.c context.c cq.c cq_ex.c device.c device_file.c dispatch.c
  memory.c modify.c names.c path.c port.c qp.c qpn.c receive.c send.c srq.c timer.c unsupported.c
  work_queue.c)
