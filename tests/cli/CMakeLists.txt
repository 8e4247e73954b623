foreach(script command bench examples ucx)
  weft_add_test_command(cli.${script} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()

weft_add_test(cli_peers peers.c LIBRARIES test_expect TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS})
add_dependencies(cli_peers weft_command echo_client echo_server file_receive file_send)
