# Only libfuse's header is needed here. The library is loaded when a folder is mounted, so the command runs without it.
find_path(fuse_INCLUDE_DIR fuse3/fuse_lowlevel.h)
add_library(hansa_mount STATIC failure.c unmount.c)
if(fuse_INCLUDE_DIR)
  target_sources(hansa_mount PRIVATE fuse_library.c read_ahead.c requests.c server.c)
  target_include_directories(hansa_mount SYSTEM PRIVATE ${fuse_INCLUDE_DIR})
  # musl takes the size of a thread's stack from here, and otherwise gives it 128 KiB.
  target_link_options(hansa_mount INTERFACE LINKER:-z,stack-size=8388608)
else()
  message(STATUS "libfuse 3 was not found, so this build cannot mount. On Debian and Ubuntu, install libfuse3-dev.")
  target_sources(hansa_mount PRIVATE server_none.c)
endif()
target_include_directories(hansa_mount INTERFACE .)
target_link_libraries(hansa_mount PRIVATE hansa_static Threads::Threads ${CMAKE_DL_LIBS})
