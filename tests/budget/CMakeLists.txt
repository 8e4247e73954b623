add_executable(budget_messages messages.c)
target_link_libraries(budget_messages PRIVATE weft Threads::Threads)
target_compile_options(budget_messages PRIVATE -fno-plt)
set_target_properties(budget_messages PROPERTIES
  ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# All that decides which instructions the compiler emits.
string(JOIN - toolchain
  ${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION} ${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_BUILD_TYPE})
if(CMAKE_C_FLAGS)
  string(MAKE_C_IDENTIFIER "${CMAKE_C_FLAGS}" flags)
  string(APPEND toolchain -${flags})
endif()

set(check ${CMAKE_CURRENT_SOURCE_DIR}/check $<TARGET_FILE:budget_messages> ${toolchain})
weft_add_test_command(budget ${check})
add_custom_target(budget COMMAND ${check} DEPENDS budget_messages USES_TERMINAL)
add_custom_target(record-budget COMMAND ${check} --record DEPENDS budget_messages USES_TERMINAL)
