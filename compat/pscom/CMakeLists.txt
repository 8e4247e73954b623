weft_add_drop_in(weft_pscom NAME pscom SOVERSION 5 EXPORTS libpscom.map
  SOURCES bounce.c connect.c connection.c dial.c disconnect.c dump.c endpoint.c fd.c group.c
          handshake.c hello.c init.c input.c library.c listen.c log.c mask.c match.c message.c
          node.c origin.c placement.c progress.c receive.c refusal.c region.c registration.c
          request.c send.c settings.c shutdown.c socket.c target.c text.c transport.c
  HEADERS pscom.h
  PKG_CONFIG pscom VERSION 6.0 DESCRIPTION "The pscom API on Weft")
