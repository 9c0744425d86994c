file(GLOB portable_sources CONFIGURE_DEPENDS */*.c os/${system_family}/*.c os/${system_name}/*.c)
file(GLOB simd_sources CONFIGURE_DEPENDS */*_simd.c)
file(GLOB loop_sources CONFIGURE_DEPENDS */*_loops.c)
file(GLOB avx512_sources CONFIGURE_DEPENDS */*_avx512.c)
file(GLOB driver_sources CONFIGURE_DEPENDS gpu/driver_*.c)
list(REMOVE_DUPLICATES portable_sources)
list(REMOVE_ITEM portable_sources ${simd_sources} ${avx512_sources} ${driver_sources})

# What any code that includes the private headers needs.
add_library(hansa_private INTERFACE)
target_include_directories(hansa_private INTERFACE ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(hansa_private INTERFACE hansa_xxhash hansa_zstd hansa_jansson)
if(WIN32)
  add_compile_definitions(HANSA_BUILDING)
  target_link_libraries(hansa_private INTERFACE hansa_tre)
endif()

add_library(hansa_portable OBJECT ${portable_sources})
target_link_libraries(hansa_portable PRIVATE hansa_private)
set(objects $<TARGET_OBJECTS:hansa_portable>)

# A fuzzer learns nothing from the comparisons in a kernel, and tracing them would take most of its time.
if(HANSA_SANITIZE MATCHES fuzzer)
  file(GLOB scalar_sources */*_scalar.c)
  set_source_files_properties(${simd_sources} ${avx512_sources} ${loop_sources} ${scalar_sources} PROPERTIES
    COMPILE_OPTIONS -fno-sanitize-coverage=trace-cmp)
endif()

# Compiles the kernels again for one ISA. Only these objects get its flags, so the library runs on any CPU.
# Casts mask floating-point traps while they run, and GCC vectorises their comparisons only if it knows that.
macro(hansa_add_isa isa)
  add_library(hansa_${isa} OBJECT ${simd_sources} ${loop_sources})
  target_link_libraries(hansa_${isa} PRIVATE hansa_private)
  target_compile_options(hansa_${isa} PRIVATE ${ARGN} -fno-trapping-math)
  target_compile_definitions(hansa_${isa} PRIVATE HANSA_TARGET HANSA_TARGET_${isa})
  target_compile_definitions(hansa_private INTERFACE HANSA_HAVE_${isa})
  list(APPEND objects $<TARGET_OBJECTS:hansa_${isa}>)
endmacro()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mbmi2 -mf16c -mfma -mpopcnt)
  hansa_add_isa(AVX2 ${avx2_flags})
  # Each of these takes the place of the *_simd.c of the same name.
  string(REPLACE _avx512.c _simd.c replaced_sources "${avx512_sources}")
  list(REMOVE_ITEM simd_sources ${replaced_sources})
  list(APPEND simd_sources ${avx512_sources})
  hansa_add_isa(AVX512 ${avx2_flags} -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi -mavx512vbmi2 -mgfni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  hansa_add_isa(NEON)
  if(CMAKE_C_COMPILER_ID MATCHES Clang)
    # zig 0.17's Clang warns that it has not vectorised these loops as their pragma asked. The results are the same.
    set_source_files_properties(cast/plain_simd.c PROPERTIES COMPILE_OPTIONS -Wno-pass-failed)
  endif()
endif()

if(HANSA_CUDA)
  include(${PROJECT_SOURCE_DIR}/cmake/cuda.cmake)
else()
  add_library(hansa_driver OBJECT gpu/driver_none.c)
endif()
target_link_libraries(hansa_driver PRIVATE hansa_private)
list(APPEND objects $<TARGET_OBJECTS:hansa_driver>)

add_library(hansa_static STATIC ${objects})
add_library(hansa_shared SHARED ${objects})
foreach(library hansa_static hansa_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE Threads::Threads m ${driver_libraries})
  foreach(dependency zstd jansson ${system_dependencies})
    target_link_libraries(${library} PRIVATE $<BUILD_INTERFACE:hansa_${dependency}> $<INSTALL_INTERFACE:${dependency}>)
  endforeach()
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME hansa
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()
set_target_properties(hansa_shared PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # The default context's threads sleep in this code, so dlclose() must not unmap it.
  target_link_options(hansa_shared PRIVATE LINKER:-z,nodelete)
endif()
