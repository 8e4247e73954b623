weft_add_drop_in(weft_cci NAME cci SOVERSION 2 EXPORTS libcci.map
  SOURCES config.c connection.c device.c endpoint.c event.c library.c log.c netif.c options.c
          region.c setup.c status.c transfer.c uri.c watchdog.c
  HEADERS cci.h cci/public_config.h
  PKG_CONFIG cci VERSION 2.2 DESCRIPTION "The Common Communication Interface on Weft")

find_package(PkgConfig REQUIRED)
pkg_check_modules(INIH QUIET IMPORTED_TARGET inih)
if(INIH_FOUND)
  target_compile_definitions(weft_cci PRIVATE HAVE_INIH)
  target_sources(weft_cci PRIVATE ${PROJECT_SOURCE_DIR}/common/text_file.c)
  target_include_directories(weft_cci PRIVATE ${PROJECT_SOURCE_DIR}/common)
  target_link_libraries(weft_cci PRIVATE PkgConfig::INIH)
else()
  weft_left_out("CCI_CONFIG files for the CCI drop-in" libinih-dev)
endif()
