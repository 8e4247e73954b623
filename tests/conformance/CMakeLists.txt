add_library(conformance_fixture STATIC fixture.c flags.c work_out.c)
target_include_directories(conformance_fixture PUBLIC .)
target_link_libraries(conformance_fixture PUBLIC test_expect)

foreach(topic bad_input durable fitting guard guest handlers listeners pools queues retain scale
              shutdown threads)
  weft_add_test(conformance-${topic} ${topic}.c LIBRARIES conformance_fixture
                TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} verbs)
endforeach()

foreach(topic memfd offsets sharing solicited withheld)
  weft_add_test(conformance-${topic} ${topic}.c LIBRARIES conformance_fixture
                TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} verbs)
endforeach()

# These depend most on the pipe.
foreach(topic back_pressure closing connect failure flow messages placing remote streams)
  weft_add_test(conformance-${topic} ${topic}.c LIBRARIES conformance_fixture
                TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} ${WEFT_TEST_TLS} verbs)
endforeach()

# An adapter has no direct access, and keeps a message at the sender until it has a receive.
weft_add_test(conformance-direct direct.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_TEST_TRANSPORTS})
foreach(topic cancel last_word may_fail slow_peers)
  weft_add_test(conformance-${topic} ${topic}.c LIBRARIES conformance_fixture
                TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} ${WEFT_TEST_TLS})
endforeach()

weft_add_test(conformance-sleeping sleeping.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_TEST_TRANSPORTS} ${WEFT_TEST_TLS})
weft_add_test(conformance-links links.c LIBRARIES conformance_fixture TRANSPORTS tcp)
weft_add_test(conformance-round_trips round_trips.c LIBRARIES conformance_fixture
              TRANSPORTS tcp ${WEFT_TEST_TLS})
weft_add_test(conformance-trim trim.c LIBRARIES conformance_fixture ${CMAKE_DL_LIBS} TRANSPORTS shm)

# Each takes 5 GiB of memory.
list(TRANSFORM WEFT_NATIVE_TEST_TRANSPORTS PREPEND conformance-scale. OUTPUT_VARIABLE scale_tests)
set_tests_properties(${scale_tests} PROPERTIES RESOURCE_LOCK memory)

# These tests choose their own transports.
weft_add_test(conformance-settings settings.c LIBRARIES conformance_fixture)
if(TARGET weft-ucx)
  weft_add_test(conformance-ucx ucx.c LIBRARIES conformance_fixture ${CMAKE_DL_LIBS})
else()
  weft_add_test_command(conformance-ucx sh -c "echo 'ok - ucx # SKIP it needs libucx-dev'")
endif()

if(TARGET weft-verbs AND TARGET weft-tls AND TARGET weft-ucx)
  set(every_module $<TARGET_FILE:weft-verbs> $<TARGET_FILE:weft-tls> $<TARGET_FILE:weft-ucx>)
endif()
weft_add_test_command(conformance-symbols ${CMAKE_CURRENT_SOURCE_DIR}/symbols $<TARGET_FILE:weft>
                      ${PROJECT_SOURCE_DIR}/include/weft.h ${PROJECT_SOURCE_DIR}/src/base/exports.h
                      ${every_module})

# It ends with both sides disconnecting at once, which only a link drains both ways.
weft_add_test(conformance-random random.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} ${WEFT_TEST_TLS})

weft_add_test(conformance-starvation starvation.c LIBRARIES conformance_fixture
              TRANSPORTS ${WEFT_NATIVE_TEST_TRANSPORTS} ${WEFT_TEST_TLS})
