# The core without its Python binding, as the static library `byheart_kernels`.
include(CheckCXXSourceCompiles)
find_package(Threads REQUIRED)

add_library(byheart_numerics INTERFACE)
target_compile_features(byheart_numerics INTERFACE cxx_std_20)
# Without -ffp-contract=off the compiler fuses multiplies and adds where the CPU can, and bits differ.
target_compile_options(byheart_numerics INTERFACE
  -O3 -ffp-contract=off -fno-fast-math -fno-math-errno -fno-strict-aliasing -Wall -Wextra)

add_library(byheart_kernels STATIC
  ceilings.cpp dispatch.cpp grids.cpp kv_cache.cpp matrix.cpp output_head.cpp placement.cpp pool.cpp program.cpp
  sampler.cpp turns.cpp
  ops/attention.cpp ops/columns.cpp ops/experts.cpp ops/linear.cpp ops/products.cpp ops/recurrent.cpp ops/rotary.cpp
  ops/rows.cpp)
target_link_libraries(byheart_kernels PUBLIC byheart_numerics Threads::Threads)

function(add_table source name)
  add_library(byheart_${name} OBJECT ${source})
  target_compile_definitions(byheart_${name} PRIVATE BYHEART_ISA=${name} BYHEART_ISA_HEADER="../isa/${name}.h")
  target_compile_options(byheart_${name} PRIVATE ${ARGN})
  target_link_libraries(byheart_${name} PRIVATE byheart_numerics)
  target_sources(byheart_kernels PRIVATE $<TARGET_OBJECTS:byheart_${name}>)
endfunction()

function(add_instruction_set name)
  add_table(vector/table.cpp ${name} ${ARGN})
endfunction()

# A variant is left out if the compiler or the assembler is too old for `flag` and `instruction`.
function(add_variant name base flag instruction)
  set(CMAKE_REQUIRED_FLAGS ${flag})
  check_cxx_source_compiles("int main() { asm(\"${instruction}\"); }" BYHEART_HAS_${name})
  if(BYHEART_HAS_${name})
    get_target_property(base_options byheart_${base} COMPILE_OPTIONS)
    add_table(vector/variant.cpp ${name} ${base_options} ${flag})
    set_property(SOURCE dispatch.cpp APPEND PROPERTY COMPILE_DEFINITIONS BYHEART_HAS_${name})
  endif()
endfunction()

add_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_instruction_set(avx2 -mavx2 -mfma -mf16c)
  add_variant(avx_vnni avx2 -mavxvnni "{vex} vpdpbusd %ymm0, %ymm0, %ymm0")
  add_instruction_set(avx512_vnni -mavx2 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
  # GCC 12 warns of the registers that its own intrinsics leave undefined on purpose.
  target_compile_options(byheart_avx512_vnni PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # GCC's early scheduling spills four times as many registers in the matrix tiles.
  add_instruction_set(neon -march=armv8.2-a+dotprod $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    add_variant(neon_i8mm neon -march=armv8.2-a+dotprod+i8mm "smmla v0.4s, v0.16b, v0.16b")
  endif()
endif()
