cmake_minimum_required(VERSION 3.16)

file(STRINGS include/weft.h version_line REGEX "^#define WEFT_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(Weft VERSION ${version} LANGUAGES C
        DESCRIPTION "Connections, messages and remote memory between Linux processes")

# Inside another project, Weft is by default the library and its modules, built as that project says.
string(COMPARE EQUAL ${PROJECT_SOURCE_DIR} ${CMAKE_SOURCE_DIR} is_top_level)

option(WEFT_EXTRAS "Build the drop-ins, the command, the examples and the manual" ${is_top_level})
option(WEFT_STATIC "Build and install libweft.a even if nothing links to it" OFF)
option(WEFT_PYTHON "Build the Python package in the build tree, as the tests do" OFF)
option(WEFT_TESTS "Build the tests, which need cmocka" OFF)
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize: address,undefined or thread")

include(cmake/Compiler.cmake)
include(cmake/Layout.cmake)
include(cmake/Optional.cmake)

find_package(Threads REQUIRED)
include_directories(include)

# The product: the engine first, then what is built on it.

add_subdirectory(src)
include(cmake/Static.cmake)
include(cmake/Package.cmake)

if(WEFT_EXTRAS OR WEFT_TESTS)
  add_subdirectory(compat)
  add_subdirectory(cli)
  add_subdirectory(examples)
  add_subdirectory(tools/wireshark)
  add_subdirectory(man)
  add_subdirectory(packaging)
endif()

if(SKBUILD OR WEFT_TESTS OR WEFT_PYTHON)
  add_subdirectory(python)
endif()

if(WEFT_TESTS)
  include(cmake/Testing.cmake)
  add_subdirectory(bench)
  add_subdirectory(tests)
elseif(WEFT_EXTRAS)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
endif()

weft_report_left_out()
