add_library(log_file OBJECT log.c)
foreach(program append print replica)
  add_executable(log_${program} ${program}.c)
  target_link_libraries(log_${program} PRIVATE log_file weft)
  set_target_properties(log_${program} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
