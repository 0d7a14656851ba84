// Calls the members of `at::cuda::CUDAGraph` by their addresses, which src/graph.rs looks up.

#include <ATen/DeviceAccelerator.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include "status.h"

using Pool = std::pair<unsigned long long, unsigned long long>;
// `cudaStreamCaptureModeThreadLocal` lets other threads, such as NCCL's, go on calling CUDA.
constexpr int CAPTURE_MODE = 1;

extern "C" {

const char* playtrace_graph_construct(void (*member)(void*, bool), void* graph) {
  return caught([&] { member(graph, /*keep_graph=*/false); });
}

const char* playtrace_graph_begin(void (*member)(void*, Pool, int), void* graph, const Pool* pool) {
  return caught([&] { member(graph, *pool, CAPTURE_MODE); });
}

const char* playtrace_graph_pool(Pool (*member)(void*), void* graph, Pool* pool) {
  return caught([&] { *pool = member(graph); });
}

const char* playtrace_graph_call(void (*member)(void*), void* graph) {
  return caught([&] { member(graph); });
}

// The default stream cannot capture. This makes a side stream or the default one current, and waits
// for all of the GPU's work.
const char* playtrace_use_side_stream(int gpu, bool is_side) {
  return caught([&] {
    const c10::impl::VirtualGuardImpl cuda(at::kCUDA);
    const c10::Device device(at::kCUDA, gpu);
    // cuBLAS keeps a workspace for each stream, so a thread, which has one GPU, uses one stream.
    thread_local const auto side = cuda.getNewStream(device);
    at::accelerator::setCurrentStream(is_side ? side : cuda.getDefaultStream(device));
    at::accelerator::synchronizeDevice(gpu);
  });
}
}
