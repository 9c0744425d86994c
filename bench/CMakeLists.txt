foreach(name memory_speed short_cast)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE hansa_static Threads::Threads)
endforeach()

# This one times a part of the codec on its own, so unlike the others it needs the private headers.
if(TARGET hansa_AVX2)
  add_executable(entropy_coders entropy/main.c entropy/cascade.c entropy/huffman.c entropy/rans.c)
  target_link_libraries(entropy_coders PRIVATE hansa_static hansa_private m)
  target_compile_options(entropy_coders PRIVATE -mavx2 -mbmi2 -mf16c -mpopcnt)
endif()
