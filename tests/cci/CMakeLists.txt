weft_add_test(cci_abi abi_test.c LIBRARIES weft_cci ${CMAKE_DL_LIBS})

# The others keep to loopback by means of a configuration file.
pkg_check_modules(INIH QUIET inih)
if(NOT INIH_FOUND)
  weft_add_test_command(cci sh -c "echo 'ok - CCI # SKIP its tests need libinih-dev'")
  return()
endif()

add_library(cci_fixture STATIC fixture.c)
target_link_libraries(cci_fixture PUBLIC weft_cci weft test_support Threads::Threads)

weft_add_test(cci_devices devices_test.c LIBRARIES cci_fixture)
foreach(topic connect messages rma waiting)
  weft_add_test(cci_${topic} ${topic}_test.c LIBRARIES cci_fixture TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

weft_also_with_key(cci_rma)
