cmake_minimum_required(VERSION 3.18)
project(byheart LANGUAGES CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_subdirectory(kernels)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
nanobind_add_module(_core kernels/bindings.cpp)
target_link_libraries(_core PRIVATE byheart_kernels)
install(TARGETS _core LIBRARY DESTINATION byheart/backends/native)

nanobind_add_module(_k_quants NOMINSIZE kernels/k_quants.cpp kernels/k_quants_binding.cpp)
target_link_libraries(_k_quants PRIVATE byheart_numerics)
install(TARGETS _k_quants LIBRARY DESTINATION byheart/models/huggingface)
