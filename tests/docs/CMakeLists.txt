# The project's own warnings and sanitizers, but none of its definitions: a reader has none either.
get_directory_property(options COMPILE_OPTIONS)
weft_add_test_command(docs.programs ${CMAKE_CURRENT_SOURCE_DIR}/programs.sh ${CMAKE_C_COMPILER}
                      ${options})

weft_add_test_command(docs.messages ${CMAKE_CURRENT_SOURCE_DIR}/messages.sh)
weft_add_test_command(docs.architecture ${CMAKE_CURRENT_SOURCE_DIR}/architecture.sh)
