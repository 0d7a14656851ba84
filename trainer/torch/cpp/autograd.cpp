// Lets Rust define an operator's backward pass, and run a fused kernel as an operator.

#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/library.h>

#include "status.h"
#include "tensor_slice.h"

struct Backward {
  void* closure;
  // Fills `results` with a gradient for each input. Returns false if it has failed.
  bool (*call)(void* closure, const at::Tensor* const* gradients, at::Tensor* results);
  void (*free)(void* closure);
};

struct RustBackward : torch::autograd::Node {
  Backward backward;

  ~RustBackward() override { release_variables(); }

  void release_variables() override {
    if (backward.closure) backward.free(std::exchange(backward.closure, nullptr));
  }

  torch::autograd::variable_list apply(torch::autograd::variable_list&& gradients) override {
    TORCH_CHECK(backward.closure, "the backward pass has already gone through this operator");
    std::vector<const at::Tensor*> pointers;
    for (const auto& gradient : gradients) pointers.push_back(&gradient);
    torch::autograd::variable_list results(num_outputs());
    TORCH_CHECK(backward.call(backward.closure, pointers.data(), results.data()),
                "an operator's backward pass failed");
    return results;
  }
};

// This runs the units from `first` up to `last` of a kernel, whose arguments are 8 bytes each.
using CpuKernel = void (*)(const int64_t* arguments, int64_t first, int64_t last);

static void run_cpu_kernel(int64_t kernel, int64_t units, int64_t grain, at::TensorList,
                           at::IntArrayRef arguments) {
  at::parallel_for(0, units, grain, [&](int64_t first, int64_t last) {
    reinterpret_cast<CpuKernel>(kernel)(arguments.data(), first, last);
  });
}

// As an operator, a kernel is seen by a trace, which keeps the tensors that the arguments point to.
TORCH_LIBRARY(playtrace, library) {
  library.def("fused(int kernel, int units, int grain, Tensor(a!)[] tensors, int[] arguments) -> ()");
  library.impl("fused", c10::DispatchKey::CPU, run_cpu_kernel);
  library.impl("fused", c10::DispatchKey::Autograd, torch::CppFunction::makeFallthrough());
}

extern "C" {

bool playtrace_is_grad_enabled() { return c10::GradMode::is_enabled(); }

bool playtrace_is_autocast_enabled(bool cuda) {
  return at::autocast::is_autocast_enabled(cuda ? at::kCUDA : at::kCPU);
}

void playtrace_assign(at::Tensor* list, size_t index, const at::Tensor* value) {
  list[index] = *value;
}

// An input or an output may be undefined.
const char* playtrace_set_backward(TensorSlice inputs, TensorSlice outputs, Backward backward) {
  return caught([&] {
    const std::shared_ptr<RustBackward> node(new RustBackward, torch::autograd::deleteNode);
    node->backward = backward;
    node->set_next_edges(torch::autograd::collect_next_edges(inputs.tensors()));
    torch::autograd::set_history(outputs.tensors(), node);
  });
}

const char* playtrace_run_cpu_kernel(CpuKernel kernel, int64_t units, int64_t grain,
                                     TensorSlice tensors, const int64_t* arguments,
                                     size_t argument_count) {
  return caught([&] {
    static const auto op = c10::Dispatcher::singleton()
                               .findSchemaOrThrow("playtrace::fused", "")
                               .typed<decltype(run_cpu_kernel)>();
    op.call(reinterpret_cast<int64_t>(kernel), units, grain, tensors.tensors(),
            {arguments, argument_count});
  });
}
}
