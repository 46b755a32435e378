# The kernels without Python, so that they can be cross-compiled, emulated and sanitised.
cmake_minimum_required(VERSION 3.18)
project(byheart_kernel_tests LANGUAGES CXX)

# The package's own flags and paths, so that a compiler cache can reuse its objects.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -O3 -DNDEBUG")
get_filename_component(KERNELS ../../kernels ABSOLUTE)
add_subdirectory(${KERNELS} kernels)

# Another CPU's build is here for its own instruction sets. Optimising these two takes longer than it saves.
if(CMAKE_CROSSCOMPILING)
  set_source_files_properties(driver.cpp PROPERTIES COMPILE_OPTIONS -O1)
  add_library(quick_to_compile INTERFACE)  # a library, so that its flag comes after the others
  target_compile_options(quick_to_compile INTERFACE -O0)
  target_link_libraries(byheart_portable PRIVATE quick_to_compile)
endif()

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

# The AVX-VNNI source on real AVX2, with its two instructions emulated.
if(TARGET byheart_avx2)
  add_executable(emulated_avx_vnni emulated_avx_vnni/dispatch.cpp ${KERNELS}/vector/variant.cpp)
  target_compile_definitions(emulated_avx_vnni PRIVATE BYHEART_ISA=emulated BYHEART_ISA_HEADER="../isa/avx_vnni.h")
  target_link_libraries(emulated_avx_vnni PRIVATE cases byheart_kernels)
  set_source_files_properties(${KERNELS}/vector/variant.cpp PROPERTIES COMPILE_OPTIONS
    "-O0;-mavx2;-mfma;-mf16c;-include;${CMAKE_CURRENT_SOURCE_DIR}/emulated_avx_vnni/intrinsics.h")
endif()
