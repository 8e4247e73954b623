add_library(wire_scene STATIC scene.c)
target_link_libraries(wire_scene PUBLIC conformance_fixture)

add_executable(wire_record record.c)
target_link_libraries(wire_record PRIVATE wire_scene)
set_target_properties(wire_record PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

weft_add_test(wire-version-1 replay.c recording.c LIBRARIES wire_scene)
target_compile_definitions(wire-version-1 PRIVATE
  RECORDING="${CMAKE_CURRENT_SOURCE_DIR}/version-1.txt")

weft_add_test(wire-version-2 version_2.c client.c LIBRARIES reliability_fixture TRANSPORTS tcp)
target_include_directories(wire-version-2 PRIVATE ../reliability)
weft_add_test(wire-marks marks.c LIBRARIES conformance_fixture TRANSPORTS shm)

weft_add_test_command(wire-wireshark ${CMAKE_CURRENT_SOURCE_DIR}/wireshark.sh)
