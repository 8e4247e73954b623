# The API's completions and device contexts are types of libibverbs, whose header is all it needs.
include(CheckIncludeFile)
check_include_file(infiniband/verbs.h HAVE_VERBS_HEADER)
if(NOT HAVE_VERBS_HEADER)
  unset(HAVE_VERBS_HEADER CACHE)
  weft_left_out("the librpma drop-in" libibverbs-dev)
  return()
endif()

weft_add_drop_in(weft_rpma NAME rpma SOVERSION 0 EXPORTS librpma.map
  SOURCES cfg.c channel.c completion.c conn.c cq.c device.c ep.c log.c mr.c peer.c post.c request.c
          srq.c
  HEADERS librpma.h
  PKG_CONFIG librpma VERSION 1.3.0 DESCRIPTION "The librpma API on Weft" REQUIRES libibverbs)
