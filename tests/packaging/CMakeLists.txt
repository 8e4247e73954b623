foreach(script abi completion includes manual order summary)
  weft_add_test_command(packaging.${script} ${CMAKE_CURRENT_SOURCE_DIR}/${script}.sh)
endforeach()
