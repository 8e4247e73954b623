# What only a host with an RDMA device can show. `make test-rdma` runs these.
foreach(topic adapter choice)
  weft_add_test(rdma-${topic} ${topic}.c LIBRARIES conformance_fixture TRANSPORTS verbs)
  target_include_directories(rdma-${topic} PRIVATE ../conformance)
endforeach()

weft_add_test_command(rdma-command ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
weft_needs_rdma(rdma-command)
