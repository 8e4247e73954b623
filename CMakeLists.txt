cmake_minimum_required(VERSION 3.16)

file(STRINGS include/weft.h version_line REGEX "^#define WEFT_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(Weft VERSION ${version} LANGUAGES C)

option(WEFT_TESTS "Build the tests, which need cmocka" OFF)
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

include(cmake/Compiler.cmake)
include(cmake/Layout.cmake)
include(cmake/Optional.cmake)

find_package(Threads REQUIRED)
include_directories(include)

weft_install_headers(include include/weft.h)
weft_install_pkgconfig(cmake/weft.pc.in)

# The product: the engine first, then what is built on it.

add_subdirectory(src)
add_subdirectory(compat)
add_subdirectory(cli)
add_subdirectory(examples)
add_subdirectory(tools/wireshark)

if(WEFT_TESTS)
  include(cmake/Testing.cmake)
  add_subdirectory(bench)
  add_subdirectory(tests)
else()
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()

weft_report_left_out()
