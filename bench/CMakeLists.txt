add_executable(memory_speed memory_speed.c)
target_link_libraries(memory_speed PRIVATE hansa_static Threads::Threads)

# This one times a part of the codec on its own, so unlike the others it needs the private headers.
if(TARGET hansa_AVX2)
  add_executable(entropy_coders entropy/main.c entropy/cascade.c entropy/huffman.c entropy/rans.c)
  target_link_libraries(entropy_coders PRIVATE hansa_static hansa_private m)
  target_compile_options(entropy_coders PRIVATE -mavx2 -mbmi2 -mf16c -mpopcnt)
endif()
