# Defines the imported target hansa_<name> for a library from the system's packages.
# With no library name, only the header is needed.
function(hansa_find name header library debian_package)
  find_path(${name}_INCLUDE_DIR ${header})
  set(${name}_found ${${name}_INCLUDE_DIR})
  if(library AND ${name}_found)
    find_library(${name}_LIBRARY ${library})
    set(${name}_found ${${name}_LIBRARY})
  endif()
  if(NOT ${name}_found)
    message(FATAL_ERROR "${name} was not found. On Debian and Ubuntu, install ${debian_package}.")
  endif()
  add_library(hansa_${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(hansa_${name} INTERFACE ${${name}_INCLUDE_DIR})
  if(library)
    target_link_libraries(hansa_${name} INTERFACE ${${name}_LIBRARY})
  endif()
endfunction()

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)
hansa_find(xxhash xxhash.h "" libxxhash-dev)
hansa_find(zstd zstd.h zstd libzstd-dev)
hansa_find(jansson jansson.h jansson libjansson-dev)

# The minimum versions are those of Ubuntu 22.04 and RHEL 9. docs/install.md lists them.
function(hansa_require_version name found oldest advice)
  if(found VERSION_LESS oldest)
    message(FATAL_ERROR "Hansa needs ${name} ${oldest} or later, but found ${found}. ${advice}")
  endif()
endfunction()

# The last arguments are the header's macros for the parts of its version.
function(hansa_require_header name header oldest)
  set(parts)
  foreach(macro ${ARGN})
    file(STRINGS ${header} line REGEX "^#define +${macro} +[0-9]+" LIMIT_COUNT 1)
    string(REGEX MATCH " ([0-9]+)" line "${line}")
    list(APPEND parts ${CMAKE_MATCH_1})
  endforeach()
  list(JOIN parts . found)
  hansa_require_version(${name} "${found}" ${oldest}
    "That is ${header}. Install a later one, and configure a new build folder with -DCMAKE_PREFIX_PATH=<its prefix>.")
endfunction()

hansa_require_header(xxHash ${xxhash_INCLUDE_DIR}/xxhash.h 0.8.1 XXH_VERSION_MAJOR XXH_VERSION_MINOR XXH_VERSION_RELEASE)
hansa_require_header(zstd ${zstd_INCLUDE_DIR}/zstd.h 1.4.8 ZSTD_VERSION_MAJOR ZSTD_VERSION_MINOR ZSTD_VERSION_RELEASE)
hansa_require_header(Jansson ${jansson_INCLUDE_DIR}/jansson.h 2.13.1
  JANSSON_MAJOR_VERSION JANSSON_MINOR_VERSION JANSSON_MICRO_VERSION)

set(advice "Name a later one in CC, and configure a new build folder.")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  hansa_require_version(GCC ${CMAKE_C_COMPILER_VERSION} 11 ${advice})
elseif(CMAKE_C_COMPILER_ID STREQUAL "Clang")
  hansa_require_version(Clang ${CMAKE_C_COMPILER_VERSION} 14 ${advice})
endif()

# A wheel that holds these libraries must hold their licences.
if(SKBUILD AND HANSA_BUNDLED_LICENSES)
  install(DIRECTORY ${HANSA_BUNDLED_LICENSES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()
