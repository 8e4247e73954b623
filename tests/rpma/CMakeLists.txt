# The programs here are built against the system's librpma where there is one, and find the drop-in
# as any unchanged binary does: through LD_LIBRARY_PATH.

weft_add_test(compat_ring ring_test.c LIBRARIES weft_compat)

if(NOT TARGET weft_rpma)
  weft_add_test_command(rpma sh -c "echo 'ok - librpma # SKIP the drop-in needs libibverbs-dev'")
  return()
endif()

weft_add_test_command(rpma_abi ${PROJECT_SOURCE_DIR}/compat/common/compare-abi
  $<TARGET_FILE:weft_rpma> ${PROJECT_BINARY_DIR}/include/weft/compat "^(rpma|RPMA)_" librpma.h)

find_library(SYSTEM_RPMA rpma)
find_library(SYSTEM_VERBS ibverbs)
add_library(rpma_fixture STATIC fixture.c)
target_link_libraries(rpma_fixture PUBLIC test_support ${SYSTEM_VERBS} Threads::Threads)
if(SYSTEM_RPMA)
  target_link_libraries(rpma_fixture PUBLIC ${SYSTEM_RPMA})
  add_dependencies(rpma_fixture weft_rpma)
else()
  target_link_libraries(rpma_fixture PUBLIC weft_rpma)
endif()

foreach(topic arguments completions operations failures life_cycle threads workloads)
  set(transports ${WEFT_TEST_TRANSPORTS})
  if(topic STREQUAL arguments)
    set(transports tcp)
  endif()
  weft_add_test(rpma_${topic} ${topic}_test.c LIBRARIES rpma_fixture TRANSPORTS ${transports})
  list(TRANSFORM transports PREPEND rpma_${topic}.)
  set_property(TEST ${transports} APPEND
               PROPERTY ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib/weft/compat)
endforeach()

if(SYSTEM_RPMA AND TARGET weft-verbs)
  weft_add_test(rpma_stock stock_test.c LIBRARIES rpma_fixture TRANSPORTS verbs)
  weft_add_test_command(rpma_two_devices ${CMAKE_CURRENT_SOURCE_DIR}/two_devices.sh
                        $<TARGET_FILE:rpma_stock>)
  weft_needs_rdma(rpma_two_devices)
  set_property(TEST rpma_stock.verbs rpma_two_devices APPEND
               PROPERTY ENVIRONMENT LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib/weft/compat)
else()
  weft_add_test_command(rpma_stock
    sh -c "echo 'ok - stock librpma # SKIP it needs librpma-dev and librdmacm-dev'")
endif()

weft_also_with_key(rpma_operations)

add_executable(rpma_persist persist.c)
target_link_libraries(rpma_persist PRIVATE rpma_fixture)
set_target_properties(rpma_persist PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
