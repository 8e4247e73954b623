add_library(wire_scene STATIC scene.c)
target_link_libraries(wire_scene PUBLIC conformance_fixture)

add_executable(wire_record record.c)
target_link_libraries(wire_record PRIVATE wire_scene)
set_target_properties(wire_record PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

foreach(version 1 2)
  weft_add_test(wire-recording-${version} replay.c header.c recording.c LIBRARIES wire_scene)
  target_compile_definitions(wire-recording-${version} PRIVATE VERSION=${version}
    RECORDING="${CMAKE_CURRENT_SOURCE_DIR}/version-${version}.txt")
endforeach()

weft_add_test(wire-version-2 version_2.c client.c LIBRARIES reliability_fixture TRANSPORTS tcp)
target_include_directories(wire-version-2 PRIVATE ../reliability)
weft_add_test(wire-marks marks.c LIBRARIES conformance_fixture TRANSPORTS shm)

weft_add_test_command(wire-wireshark ${CMAKE_CURRENT_SOURCE_DIR}/wireshark.sh)
