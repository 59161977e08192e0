# Builds libkiln_cuda.a, which Go links under the `cuda` tag through kiln-cuda.pc.
cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 LANGUAGES CXX)

set(KILN_CUDA_ARCHITECTURES "" CACHE STRING
    "Architectures to build for, such as 90; empty for sm_75 to sm_120 and PTX")
set(KILN_CUDA_MIMIC "" CACHE STRING
    "75 or 86: run that architecture's code and tuning on the one in KILN_CUDA_ARCHITECTURES")
option(KILN_EMULATE "Compile the kernels for the CPU, to test them without a card" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(kernels
    cuda/src/runtime.cu
    cuda/src/curves.cu
    cuda/src/warp_probe.cu
    cuda/src/field/inverse_probe.cu
    cuda/src/curve/codec.cu
    cuda/src/curve/fixed_base.cu
    cuda/src/merge/gather.cu
    cuda/src/ntt/tensor.cu
    cuda/src/r1cs/evaluate.cu
    cuda/src/r1cs/truth_tables.cu
    cuda/src/derive/dft.cu
    cuda/src/derive/pool.cu
    cuda/src/msm/sort.cu
    cuda/src/msm/tasks.cu
    cuda/src/msm/line_tasks.cu
    cuda/src/msm/affine.cu
    cuda/src/msm/subset_digits.cu)

# These are compiled for each curve: as they are for BLS12-381, and through a file that names it for
# BN254. See cuda/src/curves.cuh.
foreach(source msm/accumulate msm/reduce msm/prepare msm/eisenstein ntt/ntt ntt/tables field/probe
               merge/find merge/bundle_sums r1cs/sparse)
  get_filename_component(name ${source} NAME)
  file(CONFIGURE OUTPUT bn254_${name}.cu
       CONTENT "#define KILN_CURVE bn254\n#include \"${source}.cu\"\n")
  list(APPEND kernels cuda/src/${source}.cu ${CMAKE_BINARY_DIR}/bn254_${name}.cu)
endforeach()

if(KILN_EMULATE)
  add_library(kiln_cuda STATIC ${kernels} cuda/emulate/runtime.cpp cuda/emulate/threads.cpp)
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  target_include_directories(kiln_cuda PRIVATE cuda/emulate)
  # -O3 takes minutes to unroll the arithmetic. The library runs where it is built, so it may
  # use this CPU's FMA, though only where the source asks for one.
  target_compile_options(kiln_cuda PRIVATE -O2 -march=native -ffp-contract=off -fno-strict-aliasing)
else()
  if(KILN_CUDA_MIMIC)
    if(NOT KILN_CUDA_MIMIC MATCHES "^(75|86)$" OR NOT KILN_CUDA_ARCHITECTURES MATCHES "^[0-9]+$")
      message(FATAL_ERROR "CUDA_MIMIC must be 75 or 86, and CUDA_ARCH the card at hand, such as 90")
    endif()
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    add_compile_options(-gencode=arch=compute_${KILN_CUDA_MIMIC},code=sm_${KILN_CUDA_ARCHITECTURES})
    add_compile_definitions(KILN_MIMIC=${KILN_CUDA_MIMIC})
  elseif(KILN_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES ${KILN_CUDA_ARCHITECTURES})
    list(TRANSFORM CMAKE_CUDA_ARCHITECTURES APPEND -real REGEX "^[0-9]+$")
  else()
    # A card runs the code of an earlier minor version: sm_89 takes sm_86's.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 86-real 90-real 100-real 120)
  endif()
  enable_language(CUDA)
  add_library(kiln_cuda STATIC ${kernels})
  # scripts/check-parameters.sh reads the PTX.
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/kept)
  target_compile_options(kiln_cuda PRIVATE --keep --keep-dir=${CMAKE_BINARY_DIR}/kept)

  get_filename_component(toolkit_bin "${CMAKE_CUDA_COMPILER}" DIRECTORY)
  find_library(KILN_CUDART libcudart_static.a REQUIRED
               HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${toolkit_bin}/../lib64
                     ${toolkit_bin}/../lib)
  # The runtime sits beside our library under a name of its own. A program then links
  # without the toolkit, and never picks up another version.
  configure_file(${KILN_CUDART} libkiln_cudart.a COPYONLY)
  install(FILES ${CMAKE_BINARY_DIR}/libkiln_cudart.a DESTINATION lib)
  set(KILN_PC_RUNTIME -lkiln_cudart)
endif()

target_include_directories(kiln_cuda PRIVATE cuda/include cuda/src)
set_target_properties(kiln_cuda PROPERTIES CXX_STANDARD 17 CUDA_STANDARD 17
                                           POSITION_INDEPENDENT_CODE ON)

# One pkg-config file for the build tree, and one that works wherever it is installed.
set(KILN_PC_INCLUDEDIR ${CMAKE_SOURCE_DIR}/cuda/include)
set(KILN_PC_LIBDIR ${CMAKE_BINARY_DIR})
configure_file(cuda/kiln-cuda.pc.in kiln-cuda.pc @ONLY)
set(KILN_PC_INCLUDEDIR "\${pcfiledir}/../../include")
set(KILN_PC_LIBDIR "\${pcfiledir}/..")
configure_file(cuda/kiln-cuda.pc.in installed/kiln-cuda.pc @ONLY)

install(TARGETS kiln_cuda ARCHIVE DESTINATION lib)
install(FILES cuda/include/kiln_cuda.h DESTINATION include)
install(FILES ${CMAKE_BINARY_DIR}/installed/kiln-cuda.pc DESTINATION lib/pkgconfig)
