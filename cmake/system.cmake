# What depends on the operating system. system_name and system_family name its folders in src/os and cli.
if(WIN32)
  if(NOT MINGW)
    message(FATAL_ERROR "On Windows, Hansa needs MinGW-w64's GCC.")
  endif()
  set(system_name windows)
  set(system_family windows)
  hansa_find(tre tre/tre.h tre libtre-dev)
  set(system_dependencies tre)
  # Windows 10, and MinGW's own printf(), which knows C99's formats.
  add_compile_definitions(_WIN32_WINNT=0x0A00 __USE_MINGW_ANSI_STDIO=1)
  # GCC would check our own printf-like functions against Microsoft's formats, and MinGW's isnan() draws a warning.
  add_compile_options(-Wno-format -Wno-float-conversion)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # GCC spills AVX registers with aligned moves, to a stack that it aligns to only 16 bytes here (its bug 54412).
    # The assembler of binutils 2.38 and later can make those moves unaligned, which costs nothing.
    add_compile_options(-Wa,-muse-unaligned-vector-move)
  endif()
  # No DLL of the compiler's is needed beside the result, and a program has as much stack as on Linux.
  add_link_options(-static LINKER:--stack,8388608)
elseif(APPLE)
  set(system_name macos)
  set(system_family posix)
elseif(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(system_name linux)
  set(system_family posix)
else()
  message(FATAL_ERROR "Hansa builds for Linux, Windows and macOS. ${CMAKE_SYSTEM_NAME} needs a folder in src/os.")
endif()
