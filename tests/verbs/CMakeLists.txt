if(NOT TARGET weft_ibverbs)
  weft_add_test_command(verbs sh -c "echo 'ok - verbs # SKIP the drop-ins need libibverbs-dev'")
  return()
endif()

add_library(verbs_fixture STATIC fixture.c)
target_include_directories(verbs_fixture PUBLIC ${RDMA_HEADERS_INCLUDE_DIRS})
target_link_libraries(verbs_fixture PUBLIC weft_ibverbs test_support)

weft_add_test(verbs_objects objects.c LIBRARIES verbs_fixture weft_rdmacm)
foreach(topic datagrams errors events manager traffic)
  weft_add_test(verbs_${topic} ${topic}.c LIBRARIES verbs_fixture weft_rdmacm
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()
weft_also_with_key(verbs_manager)
weft_also_with_key(verbs_traffic)

# For `make test-verbs`.
foreach(transport ${WEFT_TEST_TRANSPORTS})
  foreach(kind programs libraries)
    weft_add_test_command(verbs_${kind}.${transport} ${CMAKE_CURRENT_SOURCE_DIR}/${kind}.sh ${transport})
    set_tests_properties(verbs_${kind}.${transport} PROPERTIES LABELS stock TIMEOUT 600)
  endforeach()
endforeach()

pkg_get_variable(stock_directory libibverbs libdir)
weft_add_test_command(verbs_abi ${CMAKE_CURRENT_SOURCE_DIR}/abi ${stock_directory}
                      $<TARGET_FILE:weft_ibverbs> $<TARGET_FILE:weft_rdmacm>)
