# A project outside Hansa, built against the installed library by scripts/check-install.
cmake_minimum_required(VERSION 3.20)
project(outside LANGUAGES C CXX)
find_package(hansa 0.1 REQUIRED)

add_executable(read_rows read_rows.c)
target_link_libraries(read_rows PRIVATE hansa::hansa)

add_executable(save_model save_model.cpp)
target_compile_options(save_model PRIVATE -Wall -Wextra -Wpedantic -Werror)
target_link_libraries(save_model PRIVATE hansa::static)
