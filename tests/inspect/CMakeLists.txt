weft_add_test(inspect inspect.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_TEST_TRANSPORTS} verbs)
weft_add_test_command(inspect-command ${CMAKE_CURRENT_SOURCE_DIR}/command.sh)
