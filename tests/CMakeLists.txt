# The transports that the suites run over. Those of the native API run over ucx as well.
set(WEFT_TEST_TRANSPORTS shm tcp)
set(WEFT_NATIVE_TEST_TRANSPORTS ${WEFT_TEST_TRANSPORTS})
if(TARGET weft-ucx)
  list(APPEND WEFT_NATIVE_TEST_TRANSPORTS ucx)
endif()

# Some run over tls too, with a key made for the run.
if(TARGET weft-tls)
  set(WEFT_TEST_TLS tls)
  set(WEFT_TEST_KEY ${CMAKE_CURRENT_BINARY_DIR}/test.key)
  weft_add_test_command(key-for-tests sh -c "rm -f \"$1\" && \"$0\" keygen \"$1\""
                        $<TARGET_FILE:weft_command> ${WEFT_TEST_KEY})
  set_tests_properties(key-for-tests PROPERTIES FIXTURES_SETUP key)
endif()

# weft_also_with_key(NAME): runs the test NAME.tcp once more, as NAME.key.
function(weft_also_with_key name)
  if(WEFT_TEST_TLS)
    get_test_property(${name}.tcp ENVIRONMENT environment)
    weft_add_test_command(${name}.key ${name})
    set_tests_properties(${name}.key PROPERTIES FIXTURES_REQUIRED key
                         ENVIRONMENT "${environment};WEFT_KEY_FILE=${WEFT_TEST_KEY}")
  endif()
endfunction()

add_subdirectory(support)
add_subdirectory(bench)
add_subdirectory(budget)
add_subdirectory(cli)
add_subdirectory(conformance)
add_subdirectory(reliability)
add_subdirectory(keys)
add_subdirectory(inspect)
add_subdirectory(rdma)
add_subdirectory(rpma)
add_subdirectory(dat)
add_subdirectory(cci)
add_subdirectory(chat)
add_subdirectory(log)
add_subdirectory(wire)
add_subdirectory(docs)
add_subdirectory(pscom)
add_subdirectory(packaging)
