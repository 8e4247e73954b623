weft_add_drop_in(weft_pscom NAME pscom SOVERSION 5 EXPORTS libpscom.map
  SOURCES arrival.c connection.c dump.c endpoint.c fd.c group.c handshake.c inbox.c input.c
          library.c log.c mask.c match.c node.c origin.c progress.c refusal.c region.c request.c
          send.c settings.c socket.c target.c text.c transport.c
  HEADERS pscom.h
  PKG_CONFIG pscom VERSION 6.0 DESCRIPTION "The pscom API on Weft")
