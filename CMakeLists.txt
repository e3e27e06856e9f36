cmake_minimum_required(VERSION 3.21)
project(kithrec LANGUAGES CXX)

option(KITHREC_WERROR "Treat warnings in kithrec's own C++ as errors" OFF)
option(KITHREC_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(KITHREC_BENCHMARKS "Build the kernel benchmarks in place of the Python modules" OFF)
# On macOS, PyTorch and scikit-learn each bring a libomp, and a process that runs two copies may crash.
set(openmp_by_default ON)
if(APPLE)
  set(openmp_by_default OFF)
endif()
option(KITHREC_OPENMP "Take threads from OpenMP's pool, if there is one" ${openmp_by_default})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Threads REQUIRED)
if(KITHREC_OPENMP)
  if(APPLE AND NOT DEFINED OpenMP_ROOT AND NOT DEFINED ENV{OpenMP_ROOT})  # Homebrew's is on no search path.
    execute_process(COMMAND brew --prefix libomp OUTPUT_VARIABLE OpenMP_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
  endif()
  find_package(OpenMP COMPONENTS CXX)
endif()
if(NOT OpenMP_CXX_FOUND)
  message(STATUS "Without OpenMP, each of kithrec's loops starts threads of its own")
endif()

if(MSVC)
  add_compile_options(/W3 /utf-8 $<$<BOOL:${KITHREC_WERROR}>:/WX>)
  set(avx2_flags /arch:AVX2)
  set(avx512_flags /arch:AVX512)
else()
  # Only explicit multiply-adds are fused, so two kernels that add in the same order give the same bits.
  add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion -ffp-contract=off
                      -fno-math-errno $<$<BOOL:${KITHREC_WERROR}>:-Werror>)
  set(avx2_flags -march=x86-64-v3)
  # GCC 12 warns of the undefined registers in its own AVX-512 intrinsics.
  set(avx512_flags -march=x86-64-v4 $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>)
endif()

if(KITHREC_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS")
  add_compile_options(${sanitizers})
  add_link_options(${sanitizers})
  set(CMAKE_STRIP "")
endif()

set(instruction_sets generic)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND instruction_sets avx2 avx512)
endif()

# One library for each instruction set. They never meet in one binary: the linker would merge Eigen's templates.
foreach(isa IN LISTS instruction_sets)
  add_library(kernels_${isa} STATIC
    cpp/als/exposure.cpp
    cpp/als/solve_rows.cpp
    cpp/blend/history.cpp
    cpp/blend/reasons.cpp
    cpp/blend/signals.cpp
    cpp/blend/softmax.cpp
    cpp/core/dense.cpp
    cpp/core/eigenbasis.cpp
    cpp/core/sparse.cpp
    cpp/graph/rewire.cpp
    cpp/neighbours/ease.cpp
    cpp/neighbours/entries.cpp
    cpp/neighbours/products.cpp
    cpp/neighbours/sparse_row.cpp
    cpp/rank/catalogue.cpp
    cpp/rank/cells.cpp
    cpp/rank/selection.cpp
    cpp/rank/top_n.cpp
    cpp/rbm/lazy_rows.cpp
    cpp/rbm/mean_field.cpp
    cpp/rbm/sampler.cpp
    cpp/rbm/top_layer.cpp
    cpp/rbm/train.cpp
    cpp/rbm/visible_layer.cpp)
  target_include_directories(kernels_${isa} PUBLIC cpp)
  target_include_directories(kernels_${isa} SYSTEM PUBLIC third_party/eigen)
  target_compile_definitions(kernels_${isa} PUBLIC EIGEN_DONT_PARALLELIZE)
  target_compile_options(kernels_${isa} PUBLIC ${${isa}_flags})
  target_link_libraries(kernels_${isa} PUBLIC Threads::Threads)
  if(OpenMP_CXX_FOUND)
    target_link_libraries(kernels_${isa} PUBLIC OpenMP::OpenMP_CXX)
  endif()
endforeach()

if(KITHREC_BENCHMARKS)
  add_subdirectory(bench/cpp)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

pybind11_add_module(_cpu cpp/bindings/cpu.cpp)
install(TARGETS _cpu DESTINATION kithrec/_native)

pybind11_add_module(_watchdog cpp/bindings/watchdog.cpp)
target_link_libraries(_watchdog PRIVATE Threads::Threads)
install(TARGETS _watchdog DESTINATION kithrec)

foreach(isa IN LISTS instruction_sets)
  pybind11_add_module(_${isa}
    cpp/bindings/als.cpp
    cpp/bindings/blend.cpp
    cpp/bindings/cells.cpp
    cpp/bindings/core.cpp
    cpp/bindings/graph.cpp
    cpp/bindings/module.cpp
    cpp/bindings/neighbours.cpp
    cpp/bindings/rank.cpp
    cpp/bindings/rbm.cpp
    cpp/bindings/signals.cpp)
  set_target_properties(_${isa} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)  # pybind11's headers are most of each file's time.
  target_compile_definitions(_${isa} PRIVATE KITHREC_MODULE=_${isa})
  target_link_libraries(_${isa} PRIVATE kernels_${isa})
  install(TARGETS _${isa} DESTINATION kithrec/_native)
endforeach()
