find_package(benchmark REQUIRED)

foreach(isa IN LISTS instruction_sets)
  add_executable(bench_${isa} als.cpp core.cpp machine.cpp rank.cpp rbm.cpp)
  target_link_libraries(bench_${isa} PRIVATE kernels_${isa} benchmark::benchmark_main)
endforeach()
