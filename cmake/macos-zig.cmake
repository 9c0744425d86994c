# Builds for macOS 11 and later on Arm with zig, which holds the system's C headers. The program zig must be on the PATH.
# CMAKE_FIND_ROOT_PATH names the folder of the dependencies.
set(CMAKE_SYSTEM_NAME Darwin)
set(CMAKE_SYSTEM_PROCESSOR arm64)
find_program(HANSA_ZIG zig REQUIRED)
set(CMAKE_C_COMPILER ${HANSA_ZIG} cc -target aarch64-macos.11.0)
set(CMAKE_ASM_COMPILER ${CMAKE_C_COMPILER})
set(CMAKE_C_ARCHIVE_CREATE "\"${HANSA_ZIG}\" ar --format=darwin qcs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_APPEND "\"${HANSA_ZIG}\" ar --format=darwin qs <TARGET> <OBJECTS>")
set(CMAKE_C_ARCHIVE_FINISH "")
# CMake insists on this tool, which zig lacks. It is never run, since nothing is linked anew when it is installed.
set(CMAKE_INSTALL_NAME_TOOL false)
set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
