# What `cmake --install` gives. The files that it writes hold no absolute path, so the prefix can move.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/hansa)
set_target_properties(hansa_shared PROPERTIES EXPORT_NAME hansa)
set_target_properties(hansa_static PROPERTIES EXPORT_NAME static)
install(TARGETS hansa_shared hansa_static EXPORT hansa INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS hansa_cli)
install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES cli/hansa.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES cli/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME hansa)
install(FILES cli/completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _hansa)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

install(EXPORT hansa NAMESPACE hansa:: FILE hansa-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(hansa-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/hansa-config.cmake ${PROJECT_BINARY_DIR}/hansa-config-version.cmake
  DESTINATION ${package_folder})

file(RELATIVE_PATH libraries_to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/hansa.pc.in hansa.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/hansa.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
