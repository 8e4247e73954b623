set(headers ${PROJECT_SOURCE_DIR}/compat/dat/include)

add_library(dat_side STATIC side.c)
target_include_directories(dat_side PUBLIC ${headers})
target_link_libraries(dat_side PUBLIC test_support)

weft_add_test(dat_objects objects.c LIBRARIES dat_side weft_dat2)
foreach(topic connections events extensions protection transfers)
  weft_add_test(dat_${topic} ${topic}.c LIBRARIES dat_side weft_dat2 TRANSPORTS ${WEFT_TEST_TRANSPORTS})
endforeach()

# The build tree is laid out as an install, so this finds the header and -ldat as a user does.
weft_add_test(dat_version_1_2 version_1_2.c LIBRARIES -ldat TRANSPORTS ${WEFT_TEST_TRANSPORTS})
target_include_directories(dat_version_1_2 PRIVATE ${PROJECT_BINARY_DIR}/include/weft/compat)
target_link_directories(dat_version_1_2 PRIVATE ${PROJECT_BINARY_DIR}/lib/weft/compat)
add_dependencies(dat_version_1_2 weft_dat2)
weft_add_test_command(dat_c89 ${CMAKE_CURRENT_SOURCE_DIR}/c89.sh)

weft_add_test_command(dat_abi ${PROJECT_SOURCE_DIR}/compat/common/compare-abi $<TARGET_FILE:weft_dat2>
  ${headers} "^(dat|DAT|DCNT)" netinet/in.h dat2/udat.h dat2/dat_registry.h dat2/dat_ib_extensions.h)

foreach(transport ${WEFT_TEST_TRANSPORTS} verbs)
  weft_add_test_command(dat_programs.${transport}
    ${CMAKE_CURRENT_SOURCE_DIR}/debian-programs ${transport})
endforeach()
weft_needs_rdma(dat_programs.verbs)

find_library(STOCK_DAT2 dat2)
if(STOCK_DAT2)
  weft_add_test(dat_plugin plugin.c LIBRARIES dat_side ${STOCK_DAT2})
  set_property(TEST dat_plugin APPEND PROPERTY ENVIRONMENT
    DAT_OVERRIDE=${PROJECT_BINARY_DIR}/share/weft/dat.conf LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/lib)
else()
  weft_add_test_command(dat_plugin echo "ok - the plug-in # SKIP libdapl-dev is not installed")
endif()

weft_also_with_key(dat_transfers)
