# What scripts/build-windows and scripts/check-windows share. Source it from the repository's root, after scripts/setup.sh.
# shellcheck shell=bash
# shellcheck source=scripts/dependencies.sh
. scripts/dependencies.sh

WINDOWS=$PWD/build/windows
TOOLCHAIN=(--toolchain "$PWD/cmake/windows-mingw.cmake" -DCMAKE_FIND_ROOT_PATH="$WINDOWS/dependencies")

build_windows_dependencies() {
    need_packages gcc-mingw-w64-x86-64-win32
    build_dependencies "$WINDOWS/dependencies" "${TOOLCHAIN[@]}"
    build_tre "$WINDOWS/dependencies" x86_64-w64-mingw32-gcc
}
