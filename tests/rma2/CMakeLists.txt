add_library(rma2_fixture STATIC fixture.c)
target_link_libraries(rma2_fixture PUBLIC weft_rma2 weft test_support Threads::Threads)

weft_add_test(rma2_abi abi_test.c LIBRARIES weft_rma2 ${CMAKE_DL_LIBS})
weft_add_test(rma2_objects objects_test.c LIBRARIES rma2_fixture)
foreach(topic commands failures notifications)
  weft_add_test(rma2_${topic} ${topic}_test.c LIBRARIES rma2_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

weft_also_with_key(rma2_commands)
