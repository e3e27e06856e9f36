// Built for the baseline instruction set, so that it can ask any CPU what it supports.
#include <pybind11/pybind11.h>

#include <array>

#if defined(_M_X64)
#include <intrin.h>
#elif defined(__x86_64__)
#include <cpuid.h>
#endif

namespace {

#if defined(_M_X64) || defined(__x86_64__)
enum Register { kEax, kEbx, kEcx, kEdx };

std::array<unsigned, 4> cpuid(unsigned leaf) {
  std::array<unsigned, 4> r{};
#ifdef _M_X64
  __cpuidex(reinterpret_cast<int*>(r.data()), static_cast<int>(leaf), 0);
#else
  __cpuid_count(leaf, 0, r[kEax], r[kEbx], r[kEcx], r[kEdx]);
#endif
  return r;
}

unsigned saved_registers() {
#ifdef _M_X64
  return static_cast<unsigned>(_xgetbv(0));
#else
  unsigned low = 0;
  unsigned high = 0;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
#endif
}

bool has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// x86-64-v3, with an operating system that saves the 256-bit registers.
bool supports_avx2() {
  constexpr unsigned kFmaMovbeOsxsaveAvxF16c = 1u << 12 | 1u << 22 | 1u << 27 | 1u << 28 | 1u << 29;
  constexpr unsigned kBmiAvx2Bmi2 = 1u << 3 | 1u << 5 | 1u << 8;
  constexpr unsigned kLzcnt = 1u << 5;
  constexpr unsigned kXmmYmm = 6;
  return cpuid(0)[kEax] >= 7 && has(cpuid(1)[kEcx], kFmaMovbeOsxsaveAvxF16c) && has(cpuid(7)[kEbx], kBmiAvx2Bmi2) &&
         has(cpuid(0x80000001)[kEcx], kLzcnt) && has(saved_registers(), kXmmYmm);
}

// x86-64-v4, likewise.
bool supports_avx512() {
  constexpr unsigned kFDqCdBwVl = 1u << 16 | 1u << 17 | 1u << 28 | 1u << 30 | 1u << 31;
  constexpr unsigned kMasksZmm = 0xe0;
  return supports_avx2() && has(cpuid(7)[kEbx], kFDqCdBwVl) && has(saved_registers(), kMasksZmm);
}
#else
bool supports_avx2() { return false; }
bool supports_avx512() { return false; }
#endif

}  // namespace

PYBIND11_MODULE(_cpu, module) {
  module.def("supports_avx2", &supports_avx2);
  module.def("supports_avx512", &supports_avx512);
}
