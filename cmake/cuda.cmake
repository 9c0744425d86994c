# Defines hansa_driver with the GPU kernels in it. nvcc compiles only the kernels, to images that the driver loads at
# run time, so the library stays C and links with nothing of CUDA's.
set(HANSA_CUDA_ARCHITECTURES 80 90 CACHE STRING "Compute capabilities to compile for. Later GPUs compile the last one's PTX")

find_package(CUDAToolkit 12 REQUIRED)
find_program(HANSA_BIN2C bin2c HINTS ${CUDAToolkit_BIN_DIR} REQUIRED)

set(nvcc_flags --fatbin -std=c++17 -lineinfo -I${PROJECT_SOURCE_DIR}/src -I${PROJECT_SOURCE_DIR}/include
  --ptxas-options=--warn-on-spills,--warn-on-local-memory-usage)
foreach(architecture ${HANSA_CUDA_ARCHITECTURES})
  list(APPEND nvcc_flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET HANSA_CUDA_ARCHITECTURES -1 newest)
list(APPEND nvcc_flags -gencode=arch=compute_${newest},code=compute_${newest})
if(HANSA_WERROR)
  list(APPEND nvcc_flags --Werror=all-warnings)
endif()

file(GLOB kernel_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/src/*/*.cu)
file(GLOB private_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*/*.h)
foreach(source ${kernel_sources})
  string(MAKE_C_IDENTIFIER ${source} image)
  add_custom_command(OUTPUT ${image}.h
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${nvcc_flags} ${PROJECT_SOURCE_DIR}/src/${source} -o ${image}.fatbin
    COMMAND ${HANSA_BIN2C} --static --const --type longlong --name ${image} ${image}.fatbin > ${image}.h
    DEPENDS ${PROJECT_SOURCE_DIR}/src/${source} ${private_headers}
    BYPRODUCTS ${image}.fatbin
    COMMENT "Compiling ${source} for the GPU")
  list(APPEND image_headers ${CMAKE_CURRENT_BINARY_DIR}/${image}.h)
  string(APPEND includes "#include \"${image}.h\"\n")
  string(APPEND images "{\"${source}\", ${image}}, ")
endforeach()
file(CONFIGURE OUTPUT kernel_images.h
  CONTENT "${includes}static const struct { const char *file; const void *image; } kernel_images[] = {${images}};\n")

add_library(hansa_driver OBJECT gpu/driver_cuda.c ${image_headers})
target_include_directories(hansa_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
set(driver_libraries ${CMAKE_DL_LIBS})
