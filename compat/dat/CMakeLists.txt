# One DAT 2.0 provider, shipped twice: as libdat2 itself, and as a plug-in of the stock libdat2.

add_library(dat_provider OBJECT
  adapter.c agent.c attributes.c cno.c completion.c connection.c counters.c cr.c datagram.c dto.c
  ep.c ep_common.c evd.c extension.c ia.c lmr.c location.c object.c provider.c pz.c rmr.c
  rmr_bind.c sp.c srq.c status.c unimplemented.c wait.c wire.c)
set_target_properties(dat_provider PROPERTIES C_VISIBILITY_PRESET default)
weft_compile_for_speed(dat_provider)
target_include_directories(dat_provider PRIVATE include)
target_link_libraries(dat_provider PRIVATE weft_compat)

file(GLOB headers RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/include CONFIGURE_DEPENDS include/*/*.h)
weft_add_drop_in(weft_dat2 NAME dat2 SOVERSION 2 EXPORTS libdat2.map
  SOURCES ia_handle.c libdat2.c $<TARGET_OBJECTS:dat_provider>
  HEADERS ${headers}
  PKG_CONFIG dat2 VERSION 2.0 DESCRIPTION "DAT 2.0 (uDAPL) on Weft")

# DAT 1.2 is a layer of headers over the same library, so -ldat needs only a link.
set(drop_ins ${PROJECT_BINARY_DIR}/lib/weft/compat)
configure_file(dat.pc ${drop_ins}/pkgconfig/dat.pc COPYONLY)
file(CREATE_LINK libdat2.so.2 ${drop_ins}/libdat.so SYMBOLIC)
install(FILES dat.pc DESTINATION lib/weft/compat/pkgconfig)
install(FILES ${drop_ins}/libdat.so DESTINATION lib/weft/compat)

# Linking with Weft's libdat2 only records the soname. At run time it resolves to the stock library,
# which has loaded the plug-in. Freed handles point into the plug-in, so it is never unloaded.
set(plugin_exports ${CMAKE_CURRENT_SOURCE_DIR}/plugin.map)
add_library(daplweft SHARED plugin.c $<TARGET_OBJECTS:dat_provider>)
set_target_properties(daplweft PROPERTIES
  SOVERSION 2 C_VISIBILITY_PRESET default LINK_DEPENDS ${plugin_exports})
weft_compile_for_speed(daplweft)
target_link_options(daplweft PRIVATE LINKER:--version-script=${plugin_exports},-z,nodelete)
target_link_libraries(daplweft PRIVATE weft_dat2 weft_compat weft Threads::Threads)
weft_install(lib daplweft)

configure_file(dat.conf ${PROJECT_BINARY_DIR}/share/weft/dat.conf COPYONLY)
install(FILES dat.conf DESTINATION share/weft)
