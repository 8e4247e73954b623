foreach(transport ${WEFT_TEST_TRANSPORTS})
  weft_add_test_command(kv.${transport} ${CMAKE_CURRENT_SOURCE_DIR}/kv.sh ${transport})
endforeach()
