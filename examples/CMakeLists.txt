# Built into examples/ of the build tree, and not installed.
foreach(example echo_client echo_server file_receive file_send)
  add_executable(${example} ${example}.c)
  target_link_libraries(${example} PRIVATE weft)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endforeach()

add_subdirectory(chat)
add_subdirectory(kv)
add_subdirectory(log)
