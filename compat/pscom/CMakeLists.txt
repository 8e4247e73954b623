weft_add_drop_in(weft_pscom NAME pscom SOVERSION 5 EXPORTS libpscom.map
  SOURCES connection.c dump.c group.c handshake.c host.c input.c library.c log.c match.c origin.c
          progress.c region.c request.c send.c settings.c socket.c target.c text.c transport.c
  HEADERS pscom.h)
