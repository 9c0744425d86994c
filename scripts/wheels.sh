# What scripts/build-wheels and scripts/check-wheels share. Source it from the repository's root, after scripts/setup.sh.
# shellcheck shell=bash
# shellcheck disable=SC2034  # The scripts read these variables.

ALL_TARGETS=(manylinux-x86_64 manylinux-aarch64 musllinux-x86_64 musllinux-aarch64)
# That of RHEL 8, and the oldest that NumPy's and PyTorch's own wheels run on.
OLDEST_GLIBC=2.28
OLDEST_PYTHON=3.10
TOOLS=$PWD/build/wheels/tools

# choose_targets [TARGET]...: sets `targets`, to all of them if none is named.
choose_targets() {
    local target
    targets=("${@:-${ALL_TARGETS[@]}}")
    for target in "${targets[@]}"; do
        [[ " ${ALL_TARGETS[*]} " == *" $target "* ]] || {
            echo "There is no target '$target'. Choose among: ${ALL_TARGETS[*]}" >&2
            return 2
        }
    done
}

# Sets the variables that the other functions read. The compiler is the ordinary build's, so the kernels are as fast.
# It would look in its own C library before the sysroot's.
describe_target() {
    architecture=${1#*-}
    work=$PWD/build/wheels/$1
    case $1 in
    manylinux-*) libc=glibc platform_tag=manylinux_${OLDEST_GLIBC/./_}_$architecture ;;
    musllinux-*) libc=musl platform_tag=musllinux_1_2_$architecture ;;
    esac
    case $architecture in
    x86_64) debian_architecture=amd64 conda_platform=linux-64 ;;
    aarch64) debian_architecture=arm64 conda_platform=linux-aarch64 ;;
    esac
    sysroot=$work/sysroot
    compiler=$architecture-linux-gnu-gcc
    [ "$architecture" = x86_64 ] || need_packages "gcc-$architecture-linux-gnu"
    compiler_flags="-nostdinc -isystem $("$compiler" -print-file-name=include) -isystem $sysroot/usr/include"
    # Debian's libgcc chooses its atomic operations through a symbol that only glibc has.
    [ "$1" != musllinux-aarch64 ] || compiler_flags+=" -mno-outline-atomics"
    linker_flags="-B$sysroot/usr/lib -static-libgcc"
    [ "$libc" = glibc ] || linker_flags+=" -Wl,-dynamic-linker,/lib/ld-musl-$architecture.so.1"
}

# conda_python FOLDER: the oldest Python for a manylinux target, with the C++ library that NumPy needs.
conda_python() {
    CONDA_OVERRIDE_GLIBC=$OLDEST_GLIBC conda_environment "$1" --platform "$conda_platform" --no-pyc \
        "python=$OLDEST_PYTHON" libstdcxx
}

# pip_for_target PYTHON-VERSION download|install PIP-ARGUMENT...
pip_for_target() {
    local platforms=("--platform=$platform_tag")
    [ "$libc" != glibc ] ||
        platforms+=("--platform=manylinux"{_2_27,_2_26,_2_24,_2_17,2014}"_$architecture")
    quietly "$TOOLS/bin/pip" "$2" --only-binary=:all: --python-version="$1" "${platforms[@]}" "${@:3}"
}

# Runs a command in namespaces of its own, where it may mount. There, and nowhere else, qemu runs programs for Arm.
# That takes Linux 6.7.
on_target() {
    local setup=true
    if [ "$architecture" != x86_64 ]; then
        need_packages qemu-user-static
        setup="mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
            cat /usr/lib/binfmt.d/qemu-$architecture.conf >/proc/sys/fs/binfmt_misc/register"
    fi
    unshare --map-root-user --mount sh -ec "$setup"'; exec "$@"' - "$@"
}
