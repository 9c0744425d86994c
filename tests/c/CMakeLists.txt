hansa_find(cmocka cmocka.h cmocka libcmocka-dev)

add_library(test_support STATIC support.c views.c golden.c watched.c disk.c system.c)
target_include_directories(test_support PUBLIC .)
target_compile_definitions(test_support PRIVATE GOLDEN_FOLDER="${PROJECT_SOURCE_DIR}/tests/golden")
target_link_libraries(test_support PUBLIC hansa_static hansa_private hansa_cmocka Threads::Threads m)

file(GLOB test_sources CONFIGURE_DEPENDS test_*.c)
set(system_calls aligned_alloc pthread_create)
if(WIN32)
  target_sources(test_support PRIVATE windows/posix.c)
  target_link_libraries(test_support PUBLIC pthread)
  list(APPEND test_sources windows/test_windows.c)
  set(system_calls __imp__aligned_malloc __imp__aligned_free)
  # GCC's run-time library allocates each thread's own variables, and aborts if it cannot. As a DLL it is spared.
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgcc_s.a OUTPUT_VARIABLE unwrapped_runtime
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libgcc_s_seh-1.dll OUTPUT_VARIABLE runtime_dll
    OUTPUT_STRIP_TRAILING_WHITESPACE)
  file(COPY ${runtime_dll} DESTINATION .)
  list(APPEND unwrapped_runtime -Wl,--undefined=__emutls_get_address)
endif()
foreach(source ${test_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE test_support)
  if(NOT name STREQUAL test_kernels)
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

target_link_options(test_short_calls PRIVATE LINKER:--wrap=malloc,--wrap=calloc)

foreach(name test_faults test_paths test_series test_sync)
  target_sources(${name} PRIVATE faults.c)
  target_link_libraries(${name} PRIVATE ${unwrapped_runtime})
  foreach(function malloc calloc realloc free ${system_calls}
      ZSTD_createCCtx ZSTD_createDCtx ZSTD_freeCCtx ZSTD_freeDCtx)
    target_link_options(${name} PRIVATE LINKER:--wrap=${function})
  endforeach()
endforeach()

# Its tables of commands leave out what is not needed.
target_compile_options(test_rivals PRIVATE -Wno-missing-field-initializers)

if(system_name STREQUAL linux)
  add_library(failing_malloc MODULE failing_malloc.c)
  add_library(no_folder_sync MODULE no_folder_sync.c)
endif()

# An ISA that this CPU lacks must show as skipped, not as passed.
foreach(isa neon avx2 avx512)
  string(TOUPPER ${isa} target)
  if(TARGET hansa_${target})
    add_test(NAME test_kernels_${isa} COMMAND test_kernels ${isa})
    set_tests_properties(test_kernels_${isa} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()

# Most tests use the best kernels that they are allowed, so they run again under each lower cap.
function(test_under_cap cap)
  foreach(name ${ARGN})
    add_test(NAME ${name}_${cap} COMMAND ${name})
    set_tests_properties(${name}_${cap} PROPERTIES ENVIRONMENT HANSA_ISA=${cap})
  endforeach()
endfunction()
set(capped test_archive test_cast test_copy test_golden test_hans test_ladder test_narrowed test_packed test_quantize
  test_references test_select test_sync)
test_under_cap(scalar ${capped})
if(has_avx512)
  test_under_cap(avx2 ${capped} test_codec test_layout)
endif()

# Each public header must compile on its own.
file(GLOB public_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/hansa/*.h)
foreach(header ${public_headers})
  get_filename_component(name ${header} NAME_WE)
  file(CONFIGURE OUTPUT alone_${name}.c CONTENT "#include <hansa/${name}.h>\n")
  list(APPEND alone_sources ${CMAKE_CURRENT_BINARY_DIR}/alone_${name}.c)
endforeach()
add_library(headers_alone OBJECT ${alone_sources})
target_include_directories(headers_alone PRIVATE ${PROJECT_SOURCE_DIR}/include)
