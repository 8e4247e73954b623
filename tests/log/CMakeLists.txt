foreach(transport ${WEFT_TEST_TRANSPORTS})
  weft_add_test_command(log.${transport} ${CMAKE_CURRENT_SOURCE_DIR}/log.sh ${transport})
endforeach()
