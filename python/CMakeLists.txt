find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
Python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI ${sources})
target_link_libraries(_native PRIVATE hansa_static)
# The library is part of the module, and must not clash with another copy in the same process.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

install(TARGETS _native DESTINATION hansa)
install(TARGETS hansa_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
# hansa.mount() runs this copy, since nothing says where the other one was put.
install(TARGETS hansa_cli DESTINATION hansa/bin)
install(FILES ../cli/hansa.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1)
