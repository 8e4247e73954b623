# The API's completions and device contexts are types of libibverbs, whose header is all it needs.
find_path(VERBS_INCLUDE_DIR infiniband/verbs.h)
if(NOT VERBS_INCLUDE_DIR)
  weft_left_out("the librpma drop-in" libibverbs-dev)
  return()
endif()

weft_add_drop_in(weft_rpma NAME rpma SOVERSION 0 EXPORTS librpma.map
  SOURCES cfg.c channel.c completion.c conn.c cq.c device.c ep.c log.c mr.c names.c peer.c post.c
          request.c srq.c
  HEADERS librpma.h
  PKG_CONFIG librpma VERSION 1.3.0 DESCRIPTION "The librpma API on Weft" REQUIRES libibverbs)
target_include_directories(weft_rpma SYSTEM PUBLIC ${VERBS_INCLUDE_DIR})
