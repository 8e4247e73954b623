if(NOT TARGET weft_ibverbs)
  weft_add_test_command(verbs sh -c "echo 'ok - verbs # SKIP the drop-ins need libibverbs-dev'")
  return()
endif()
