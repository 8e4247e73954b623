add_library(pscom_fixture STATIC fixture.c)
target_link_libraries(pscom_fixture PUBLIC test_support weft_pscom Threads::Threads)

weft_add_test(pscom_interface interface_test.c LIBRARIES pscom_fixture ${CMAKE_DL_LIBS})
weft_add_test(pscom_settings settings_test.c LIBRARIES pscom_fixture)
foreach(topic connections failures refusals messages callbacks remote groups)
  weft_add_test(pscom_${topic} ${topic}_test.c LIBRARIES pscom_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

weft_also_with_key(pscom_messages)
