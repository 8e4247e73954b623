add_library(reliability_fixture STATIC disk.c raw.c siege.c stream.c)
target_link_libraries(reliability_fixture PUBLIC conformance_fixture)

foreach(topic exhaustion growth host kills process registration strangers syncs)
  weft_add_test(reliability-${topic} ${topic}.c LIBRARIES reliability_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()
foreach(topic dialling networks storage)
  weft_add_test(reliability-${topic} ${topic}.c LIBRARIES reliability_fixture
                TRANSPORTS ${WEFT_TEST_TRANSPORTS} ${WEFT_TEST_TLS})
endforeach()
target_sources(reliability-exhaustion PRIVATE shortage.c)
target_link_libraries(reliability-exhaustion PRIVATE ${CMAKE_DL_LIBS})

weft_add_test(reliability-containers containers.c LIBRARIES reliability_fixture TRANSPORTS shm)

# The peer that breaks a limit is on tcp, and the one beside it on shm. One case takes 1 GiB.
weft_add_test(reliability-limits limits.c LIBRARIES reliability_fixture TRANSPORTS shm)
set_tests_properties(reliability-limits.shm PROPERTIES RESOURCE_LOCK memory)
