foreach(transport ${WEFT_TEST_TRANSPORTS})
  weft_add_test_command(chat.${transport} ${CMAKE_CURRENT_SOURCE_DIR}/chat.sh ${transport})
endforeach()
