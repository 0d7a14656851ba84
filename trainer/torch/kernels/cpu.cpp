// Compiles the kernels for the CPU, and finds them by name. build.rs writes `kernels.h`.

#include <map>
#include <string>

struct CpuKernel {
  void (*run)(const long long* words, long long first, long long last);
  size_t argument_bytes;
};

static std::map<std::string, CpuKernel> kernels;

static bool add_kernel(const char* name, decltype(CpuKernel::run) run, size_t argument_bytes) {
  return kernels.insert({name, {run, argument_bytes}}).second;
}

#include "kernels.h"

extern "C" const CpuKernel* playtrace_find_kernel(const char* name) {
  const auto found = kernels.find(name);
  return found == kernels.end() ? nullptr : &found->second;
}
