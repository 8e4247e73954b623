# Registers tests with CTest. scripts/run-tests runs them and counts their cases.

enable_testing()
find_package(PkgConfig REQUIRED)
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
include(${CMAKE_CURRENT_LIST_DIR}/TestSchedule.cmake)

if(CMAKE_CROSSCOMPILING_EMULATOR)
  add_compile_definitions(UNDER_QEMU=true)
endif()

# weft_add_test_command(NAME COMMAND [ARG...])
# A test that reports its cases through cmocka, or as TAP lines ("ok - what", "not ok - what",
# "ok - what # SKIP why"). One that prints neither is a single case, skipped if it exits with 77.
# Its environment has WEFT_BUILD_DIR, and WEFT_BUILD_SANITIZE with the sanitizers in use. UCX is
# kept to loopback.
function(weft_add_test_command name)
  add_test(NAME ${name} COMMAND ${ARGN})
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 240
    SKIP_RETURN_CODE 77
    ENVIRONMENT "WEFT_BUILD_DIR=${PROJECT_BINARY_DIR};WEFT_BUILD_SANITIZE=${WEFT_SANITIZE}")
  set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT UCX_NET_DEVICES=lo)
  weft_schedule_test(${name})
endfunction()

# weft_needs_rdma(NAME...)
# Leaves these tests to `make test-rdma`, which runs them one at a time in scripts/rdma-vm.
function(weft_needs_rdma)
  set_tests_properties(${ARGN} PROPERTIES LABELS rdma TIMEOUT 600)
endfunction()

# weft_add_test(NAME SOURCE... [LIBRARIES LIBRARY...] [TRANSPORTS TRANSPORT...])
# A cmocka program, built beside its CMakeLists.txt and linked with tests/support. With TRANSPORTS
# it runs once for each, as the test NAME.TRANSPORT, with WEFT_TRANSPORT set to it.
function(weft_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;TRANSPORTS")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(NOT arg_TRANSPORTS)
    weft_add_test_command(${name} ${name})
  endif()
  foreach(transport ${arg_TRANSPORTS})
    weft_add_test_command(${name}.${transport} ${name})
    set_property(TEST ${name}.${transport} APPEND PROPERTY ENVIRONMENT WEFT_TRANSPORT=${transport})
    if(transport STREQUAL tls)
      set_property(TEST ${name}.tls APPEND PROPERTY ENVIRONMENT WEFT_KEY_FILE=${WEFT_TEST_KEY})
      set_tests_properties(${name}.tls PROPERTIES FIXTURES_REQUIRED key)
    elseif(transport STREQUAL verbs)
      weft_needs_rdma(${name}.${transport})
    endif()
  endforeach()
endfunction()
