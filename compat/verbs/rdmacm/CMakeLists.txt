weft_add_verbs_library(weft_rdmacm rdmacm ${CMAKE_CURRENT_SOURCE_DIR}/librdmacm.map
  address.c addrinfo.c connect.c device.c dispatch.c endpoint.c event.c id.c qp.c take.c
  unsupported.c)
target_link_libraries(weft_rdmacm PRIVATE weft_ibverbs)
set_target_properties(weft_rdmacm PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/../..")
