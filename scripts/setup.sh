# Set-up that the other scripts share. Source it from the repository's root.
# shellcheck shell=bash
# shellcheck disable=SC2034  # Each script uses only some of the lists.

BUILD_PACKAGES=(gcc libc6-dev make cmake libzstd-dev libxxhash-dev libjansson-dev)
LIBRARY_PACKAGES=(libzstd-dev libzstd1 libjansson-dev libjansson4 libcmocka-dev libcmocka0 libxxhash-dev)
MOUNT_PACKAGES=(libfuse3-dev fuse3)
PYTHON_PACKAGES=(python3 python3-dev python3-venv)

is_installed() {
    [ "$(dpkg-query --show --showformat='${db:Status-Status}' "$1" 2>/dev/null)" = installed ]
}

# Installs the Debian packages that are missing. On another system it can only list them.
need_packages() {
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. Your system needs its equivalents of: $*"
        return
    fi
    local package missing=() as_root=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ "$(id -u)" -ne 0 ]; then
        if ! command -v sudo >/dev/null; then
            echo "Some packages are missing. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    echo "Installing missing packages: ${missing[*]}"
    # Scripts that run side by side take turns, here and with pip.
    flock /var/lib/dpkg "${as_root[@]}" apt-get update -qq
    flock /var/lib/dpkg "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# apt_sources deb|deb-src [RELEASE]: the lines of a sources.list for this release of Debian, or for another from its mirror.
apt_sources() {
    local own
    # shellcheck source=/dev/null
    own=$(. /etc/os-release && echo "$VERSION_CODENAME")
    # shellcheck disable=SC2016  # These are apt's variables.
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' 'Created-By: Packages' |
        awk -v type="$1" -v own="$own" -v other="${2:-}" '
            other && $2 == own { print type, $1, other, $3 }
            !other && index($2, own) == 1 { print type, $0 }' | sort -u
}

# Runs apt-get with the current folder's sources.list, and keeps its lists there, so that the system gains nothing.
private_apt() {
    mkdir -p lists/partial
    apt-get -qq -o "APT::Sandbox::User=$(id -un)" -o Dir::State::status=/dev/null -o "Dir::State::lists=$PWD/lists" \
        -o "Dir::Cache=$PWD" -o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null "$@"
}

# unpack_packages ARCHITECTURE[/RELEASE] FOLDER PACKAGE...
unpack_packages() (
    IFS=/ read -r architecture release <<<"$1"
    cd "$(mktemp -d)" || exit
    trap 'rm -rf "$PWD"' EXIT
    apt_sources deb "$release" >sources.list
    apt=(private_apt -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture")
    "${apt[@]}" update && "${apt[@]}" download "${@:3}" || exit
    mkdir -p "$2"
    for package in *.deb; do
        dpkg --extract "$package" "$2"
    done
)

# download_sources FOLDER PACKAGE...: this release's source packages, still packed.
download_sources() (
    mkdir -p "$1"
    cd "$1" || exit
    apt_sources deb-src >sources.list
    private_apt update
    private_apt source --download-only --only-source "${@:2}"
)

# Runs a command, and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1) || {
        echo "$output" >&2
        return 1
    }
}

# together COMMAND...: runs the commands side by side, each given as one word, and fails if any does.
together() {
    local command job jobs=() failed=0
    for command in "$@"; do
        (eval "$command") &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || failed=1
    done
    return "$failed"
}

# build FOLDER [CMAKE OPTION]...
build() {
    echo "Building in $1"
    quietly cmake -B "$@"
    quietly cmake --build "$1" --parallel "$(getconf _NPROCESSORS_ONLN)"
}

# From here on, new build folders and pip's builds take from one cache what another has compiled with the same flags.
share_objects() {
    need_packages ccache
    if command -v ccache >/dev/null; then
        export CMAKE_C_COMPILER_LAUNCHER="env;CCACHE_DIR=$PWD/build/ccache;ccache"
        # CMake would choose cc and pip gcc, which the cache takes for two compilers.
        export CC=${CC:-cc}
    fi
}

# Reads the names of skipped tests. With HANSA_STRICT=ON, it fails if tests/allowed_skips.txt lacks one.
refuse_skips() {
    local name pattern failed=0
    while read -r name; do
        [ "${HANSA_STRICT:-}" = ON ] || continue
        while read -r pattern; do
            # shellcheck disable=SC2053  # It is meant as a pattern.
            [[ $name != $pattern ]] || continue 2
        done <tests/allowed_skips.txt
        echo "Skipped, but not in tests/allowed_skips.txt: $name" >&2
        failed=1
    done
    return "$failed"
}

# cmocka_skips TEST: names what cmocka skipped, from the output of TEST or from ctest's log, which names each test itself.
cmocka_skips() {
    awk -v test="$1" '$2 == "Test:" { test = $3 } $2 == "SKIPPED" && NF == 4 { print test ": " $4 }' | sort -u
}

# run_c_tests FOLDER [CTEST OPTION]...
run_c_tests() {
    local logs=$1/Testing/Temporary
    rm -f "$logs/LastTestsDisabled.log"
    (cd "$1" && ctest --output-on-failure --no-tests=error --parallel "$(getconf _NPROCESSORS_ONLN)" "${@:2}") || return
    {
        [ ! -f "$logs/LastTestsDisabled.log" ] || cut -d : -f 2- "$logs/LastTestsDisabled.log"
        cmocka_skips "" <"$logs/LastTest.log"
    } | refuse_skips
}

# conda_environment FOLDER MICROMAMBA-ARGUMENT...: from conda-forge, unless the folder is there.
conda_environment() {
    [ ! -d "$1" ] || return 0
    command -v micromamba >/dev/null || {
        echo "micromamba is needed, to install from conda-forge: ${*:2}" >&2
        return 1
    }
    echo "Installing into $1: ${*:2}"
    quietly micromamba create -y -p "$1" -c conda-forge "${@:2}" || {
        rm -rf "$1"
        return 1
    }
}

# Puts llama.cpp's programs on the PATH. Debian 12 lacks them, so they come from conda-forge where there is micromamba.
want_llama_cpp() {
    if command -v micromamba >/dev/null; then
        conda_environment "$PWD/build/llama.cpp" 'llama.cpp=*=cpu*'
    fi
    export PATH=$PATH:$PWD/build/llama.cpp/bin
}

# python_environment FOLDER PIP-ARGUMENT...
python_environment() {
    echo "Installing Python packages into $1"
    [ -x "$1/bin/pip" ] || python3 -m venv "$1"
    flock "$1" "$1/bin/pip" install --quiet "${@:2}"
}
