cmake_minimum_required(VERSION 3.18...3.31)
project(tokmap LANGUAGES C)

option(TOKMAP_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB_RECURSE stages CONFIGURE_DEPENDS "*.pxd" "*.pxi")
file(STRINGS directives directives)
add_custom_command(
  OUTPUT _kernels.c
  COMMAND Python::Interpreter -m cython --module-name tokmap._kernels -X "${directives}" -I "${CMAKE_CURRENT_SOURCE_DIR}"
          "${CMAKE_CURRENT_SOURCE_DIR}/_kernels.pyx" -o _kernels.c
  DEPENDS _kernels.pyx ${stages}
  VERBATIM)

python_add_library(_kernels MODULE WITH_SOABI
  _kernels.c simd/dispatch.c simd/portable.c simd/avx2.c simd/neon.c
  simd/words_portable.c simd/words_avx2.c)
target_include_directories(_kernels PRIVATE simd)
set_target_properties(_kernels PROPERTIES C_VISIBILITY_PRESET hidden)
# Unigram sums must round as the reference's do, and scratch buffers change type between uses.
target_compile_options(_kernels PRIVATE -ffp-contract=off -fno-strict-aliasing)
if(TOKMAP_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(_kernels PRIVATE ${sanitizers} -O1 -g -fno-omit-frame-pointer)
  target_link_options(_kernels PRIVATE ${sanitizers})
endif()

install(TARGETS _kernels DESTINATION tokmap)
