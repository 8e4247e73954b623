foreach(model closing doorbell lock wakeup watch)
  weft_add_test_command(model-${model} ${CMAKE_CURRENT_SOURCE_DIR}/check
                        ${CMAKE_CURRENT_SOURCE_DIR}/${model}.pml)
endforeach()
