# Defines hansa::hansa, the shared library, and hansa::static.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/hansa-targets.cmake)
