file(GLOB sources CONFIGURE_DEPENDS native/*.c)
if(HANSA_WINDOWS_PYTHON)
  # That is the folder of a Python for Windows, which FindPython cannot run while building on Linux.
  add_library(_native MODULE ${sources})
  target_include_directories(_native SYSTEM PRIVATE ${HANSA_WINDOWS_PYTHON}/include)
  target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030A0000 MS_WIN64)
  target_link_libraries(_native PRIVATE ${HANSA_WINDOWS_PYTHON}/libs/python3.lib)
  set_target_properties(_native PROPERTIES PREFIX "" SUFFIX .pyd)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.SABIModule)
  Python_add_library(_native MODULE USE_SABI 3.10 WITH_SOABI ${sources})
endif()
target_link_libraries(_native PRIVATE hansa_static)
if(system_name STREQUAL linux)
  # The library is part of the module, and must not clash with another copy in the same process.
  target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
endif()

install(TARGETS _native DESTINATION hansa)
install(TARGETS hansa_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
# hansa.mount() runs this copy, since nothing says where the other one was put.
install(TARGETS hansa_cli DESTINATION hansa/bin)
install(FILES ../cli/hansa.1 DESTINATION ${SKBUILD_DATA_DIR}/share/man/man1)
