# What only a host with an RDMA device can show. `make test-rdma` runs these.
add_library(rdma_ends STATIC ends.c)
target_link_libraries(rdma_ends PUBLIC conformance_fixture)

foreach(topic adapter choice)
  weft_add_test(rdma-${topic} ${topic}.c LIBRARIES rdma_ends TRANSPORTS verbs)
endforeach()

weft_add_test_command(rdma-command ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
weft_add_test_command(check-device ${CMAKE_CURRENT_SOURCE_DIR}/check_device.sh)
weft_add_test_command(rdma-unchanged ${CMAKE_CURRENT_SOURCE_DIR}/unchanged.sh)
weft_needs_rdma(rdma-command check-device rdma-unchanged)

if(NOT TARGET weft-verbs)
  return()
endif()

# The others run with a preloaded library, which imitates hardware and counts registrations.
add_library(rdma_quirks MODULE quirks.c)
target_include_directories(rdma_quirks PRIVATE ../support)
target_link_libraries(rdma_quirks PRIVATE ${IBVERBS_LIBRARY} ${CMAKE_DL_LIBS})
# It reaches librdmacm only through dlsym().
target_link_libraries(rdma_quirks PRIVATE -Wl,--no-as-needed ${RDMACM_LIBRARY})
target_link_options(rdma_quirks PRIVATE LINKER:-soname,libmlx5.so.1)
set_target_properties(rdma_quirks PROPERTIES
  C_VISIBILITY_PRESET default LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

function(add_test_with_quirks topic fixture)
  weft_add_test(rdma-${topic} ${topic}.c LIBRARIES ${fixture} ${CMAKE_DL_LIBS} TRANSPORTS verbs)
  add_dependencies(rdma-${topic} rdma_quirks)
  set_property(TEST rdma-${topic}.verbs APPEND
               PROPERTY ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:rdma_quirks>)
endfunction()

foreach(topic fallback memory providers)
  add_test_with_quirks(${topic} rdma_ends)
endforeach()
add_test_with_quirks(pscom pscom_fixture)
if(TARGET cci_fixture)
  add_test_with_quirks(cci cci_fixture)
endif()
