# Builds Hansa's dependencies as static libraries, from the source packages of this Debian release, for any system that
# CMake can compile for. Source it from the repository's root, after scripts/setup.sh.
# shellcheck shell=bash

DEPENDENCY_SOURCES=$PWD/build/sources

# Unpacks each source package, with Debian's patches, into a folder of its name.
fetch_dependency_sources() (
    [ ! -d "$DEPENDENCY_SOURCES/tre" ] || return 0
    rm -rf "$DEPENDENCY_SOURCES"
    need_packages dpkg-dev
    mkdir -p "$DEPENDENCY_SOURCES.$BASHPID"
    cd "$DEPENDENCY_SOURCES.$BASHPID" || exit
    trap 'rm -rf "$DEPENDENCY_SOURCES.$BASHPID"' EXIT
    download_sources download libzstd jansson cmocka xxhash tre
    mkdir unpacked
    for name in libzstd jansson cmocka xxhash tre; do
        quietly dpkg-source --no-copy --extract download/"$name"_*.dsc "unpacked/$name"
    done
    # Another build may have been quicker.
    mv --no-target-directory unpacked "$DEPENDENCY_SOURCES" 2>/dev/null || [ -d "$DEPENDENCY_SOURCES" ]
)

# build_static_library FOLDER SOURCE TARGET [CMAKE OPTION]...
build_static_library() {
    echo "Building in $1"
    quietly cmake -G Ninja -B "$1" -S "$DEPENDENCY_SOURCES/$2" -DCMAKE_BUILD_TYPE=Release \
        -DCMAKE_POSITION_INDEPENDENT_CODE=ON "${@:4}"
    quietly cmake --build "$1" --target "$3"
}

# build_dependencies PREFIX [CMAKE OPTION]...: zstd, Jansson and xxHash's header, with their licences in PREFIX/licenses.
# Give the path of a toolchain file in full.
build_dependencies() {
    local prefix=$1 sources=$DEPENDENCY_SOURCES
    need_packages cmake ninja-build g++
    fetch_dependency_sources
    # zstd asks for a C++ compiler that the library does not use, so a toolchain need not have one.
    build_static_library "$prefix/objects/zstd" libzstd/build/cmake libzstd_static \
        -DCMAKE_CXX_COMPILER_WORKS=ON -DZSTD_BUILD_SHARED=OFF \
        -DZSTD_BUILD_PROGRAMS=OFF -DZSTD_LEGACY_SUPPORT=OFF -DZSTD_MULTITHREAD_SUPPORT=OFF "${@:2}"
    build_static_library "$prefix/objects/jansson" jansson jansson -DJANSSON_BUILD_DOCS=OFF -DJANSSON_EXAMPLES=OFF \
        -DJANSSON_WITHOUT_TESTS=ON "${@:2}"

    install -Cm 644 -Dt "$prefix/lib" "$prefix"/objects/{zstd/lib/libzstd.a,jansson/lib/libjansson.a}
    install -Cm 644 -Dt "$prefix/include" "$sources"/libzstd/lib/zstd{,_errors}.h "$sources/xxhash/xxhash.h" \
        "$prefix"/objects/jansson/include/jansson{,_config}.h
    install -Dm 644 "$sources/libzstd/LICENSE" "$prefix/licenses/zstd.txt"
    install -Dm 644 "$sources/jansson/LICENSE" "$prefix/licenses/jansson.txt"
    install -Dm 644 "$sources/xxhash/LICENSE" "$prefix/licenses/xxhash.txt"
}

# build_cmocka PREFIX [CMAKE OPTION]...: only the C tests need it.
build_cmocka() {
    need_packages cmake ninja-build
    fetch_dependency_sources
    build_static_library "$1/objects/cmocka" cmocka cmocka-static -DWITH_STATIC_LIB=ON -DWITH_EXAMPLES=OFF "${@:2}"
    install -CDm 644 "$1/objects/cmocka/src/libcmocka-static.a" "$1/lib/libcmocka.a"
    install -Cm 644 -Dt "$1/include" "$DEPENDENCY_SOURCES/cmocka/include/cmocka.h"
}

# build_tre PREFIX COMPILER: POSIX's regular expressions, for Windows. TRE's own configuration for Windows serves.
build_tre() (
    fetch_dependency_sources
    local source=$DEPENDENCY_SOURCES/tre
    [ ! -f "$1/lib/libtre.a" ] || return 0
    echo "Building in $1/objects/tre"
    mkdir -p "$1/objects/tre" "$1/lib"
    cd "$1/objects/tre" || exit
    # MinGW declares alloca() in malloc.h.
    sed /HAVE_ALLOCA_H/d "$source/win32/tre-config.h" >tre-config.h
    sed '/define snprintf/d' "$source/win32/config.h" >config.h
    quietly "$2" -O2 -w -DNDEBUG -DHAVE_CONFIG_H -I. -c "$source"/lib/{reg,tre-}*.c
    install -Cm 644 -Dt "$1/include/tre" tre-config.h "$source/lib/tre.h"
    install -Dm 644 "$source/LICENSE" "$1/licenses/tre.txt"
    "$("$2" -print-prog-name=ar)" rcs "$1/lib/libtre.a" ./*.o
)
