add_library(conformance_fixture STATIC fixture.c expect.c)
target_link_libraries(conformance_fixture PUBLIC weft test_support)

foreach(topic bad_input closing connect durable failure flow guard guest handlers listeners
              messages pools queues remote scale threads)
  weft_add_test(conformance-${topic} ${topic}.c LIBRARIES conformance_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

# These tests choose their own transports.
weft_add_test(conformance-settings settings.c LIBRARIES conformance_fixture)
