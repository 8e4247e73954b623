add_library(pscom_fixture STATIC fixture.c)
target_link_libraries(pscom_fixture PUBLIC test_support weft_pscom Threads::Threads)

weft_add_test(pscom_interface interface_test.c LIBRARIES pscom_fixture ${CMAKE_DL_LIBS})
weft_add_test(pscom_settings settings_test.c LIBRARIES pscom_fixture)
foreach(topic connections failures refusals callbacks groups)
  weft_add_test(pscom_${topic} ${topic}_test.c LIBRARIES pscom_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

# On an adapter, messages arrive by another way.
foreach(topic arrival messages remote)
  weft_add_test(pscom_${topic} ${topic}_test.c LIBRARIES pscom_fixture weft
                TRANSPORTS ${WEFT_TEST_TRANSPORTS} verbs)
endforeach()

weft_also_with_key(pscom_messages)
