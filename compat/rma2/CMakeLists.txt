weft_add_drop_in(weft_rma2 NAME rma2 SOVERSION 2 EXPORTS librma2.map
  SOURCES command.c connection.c match.c notification.c port.c receive.c region.c send.c status.c
  HEADERS rma2.h
  PKG_CONFIG librma2 VERSION 2.0 DESCRIPTION "EXTOLL's RMA2 interface on Weft")
