# The kernels without Python, so that they can be cross-compiled, emulated and sanitised.
cmake_minimum_required(VERSION 3.18)
project(byheart_kernel_tests LANGUAGES CXX)

# The package's own flags and paths, so that a compiler cache can reuse its objects.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -O3 -DNDEBUG")
get_filename_component(KERNELS ../../kernels ABSOLUTE)
add_subdirectory(${KERNELS} kernels)

add_library(cases OBJECT driver.cpp)
target_include_directories(cases PUBLIC ${KERNELS})
target_link_libraries(cases PUBLIC byheart_numerics)

add_executable(driver)
target_link_libraries(driver PRIVATE cases byheart_kernels)

# The AVX-512 source on plain C++ intrinsics. Its own dispatch keeps the library's from being linked.
add_executable(emulated_driver emulated_avx512/dispatch.cpp ${KERNELS}/vector/table.cpp)
target_include_directories(emulated_driver PRIVATE emulated_avx512)
target_compile_definitions(emulated_driver PRIVATE BYHEART_ISA=emulated BYHEART_ISA_HEADER="../isa/avx512_vnni.h")
target_link_libraries(emulated_driver PRIVATE cases byheart_kernels)
# Optimising vectors that are wider than the CPU's registers takes minutes.
set_source_files_properties(${KERNELS}/vector/table.cpp PROPERTIES COMPILE_OPTIONS "-O0;-Wno-psabi")

add_executable(k_quants k_quants.cpp ${KERNELS}/k_quants.cpp)
target_include_directories(k_quants PRIVATE ${KERNELS})
target_link_libraries(k_quants PRIVATE byheart_numerics)
