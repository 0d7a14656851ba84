// A backward pass that hands over each gradient as soon as it is complete.

#include <ATen/autocast_mode.h>
#include <ATen/ops/_foreach_add.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>

#include <unordered_set>

#include "status.h"
#include "tensor_slice.h"

struct GradientReceiver {
  void* closure;
  // Returns false if it has failed.
  bool (*call)(void* closure, size_t leaf, const at::Tensor* gradient);
};

// Takes a leaf's gradient away from the node that would store it in the leaf.
struct GradientHook : torch::autograd::FunctionPreHook {
  GradientReceiver receiver;
  size_t leaf;

  GradientHook(GradientReceiver receiver, size_t leaf) : receiver(receiver), leaf(leaf) {}

  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& gradients) override {
    TORCH_CHECK(!gradients[0].defined() || receiver.call(receiver.closure, leaf, &gradients[0]),
                "a gradient could not be received");
    return {at::Tensor()};
  }
};

extern "C" {

const char* playtrace_backward(TensorSlice roots, TensorSlice seeds, TensorSlice leaves,
                               bool keeps_graph, GradientReceiver receiver) {
  return caught([&] {
    // A GPU's nodes would otherwise run on another thread, where the receiver must not be called.
    auto& state = c10::AutogradState::get_tls_state();
    const bool was_multithreaded = state.get_multithreading_enabled();
    state.set_multithreading_enabled(false);
    std::vector<std::shared_ptr<torch::autograd::Node>> hooked;
    const auto restore = c10::make_scope_exit([&] {
      state.set_multithreading_enabled(was_multithreaded);
      for (const auto& node : hooked) node->pre_hooks().pop_back();
    });

    std::vector<at::Tensor> inputs;
    for (size_t index = 0; index < leaves.count; index++) {
      const auto& leaf = *leaves.pointers[index];
      // This is null if the leaf needs no gradient.
      auto node = torch::autograd::impl::grad_accumulator(leaf);
      if (!node) continue;
      node->add_pre_hook(std::make_unique<GradientHook>(receiver, index));
      hooked.push_back(std::move(node));
      inputs.push_back(leaf);
    }
    if (inputs.empty() || roots.count == 0) return;
    torch::autograd::backward(roots.tensors(), seeds.tensors(), keeps_graph, false, inputs);
  });
}

const char* playtrace_reached_leaves(TensorSlice roots, TensorSlice leaves, bool* is_reached) {
  return caught([&] {
    std::vector<torch::autograd::Edge> root_edges;
    std::unordered_set<torch::autograd::Node*> seen;
    std::vector<torch::autograd::Node*> unexplored;
    const auto visit = [&](const torch::autograd::Edge& edge) {
      const auto node = edge.function.get();
      if (node && seen.insert(node).second) unexplored.push_back(node);
    };
    for (const auto& root : roots.tensors()) {
      visit(root_edges.emplace_back(torch::autograd::impl::gradient_edge(root)));
    }
    while (!unexplored.empty()) {
      const auto node = unexplored.back();
      unexplored.pop_back();
      for (const auto& edge : node->next_edges()) visit(edge);
    }
    for (size_t index = 0; index < leaves.count; index++) {
      const auto node = torch::autograd::impl::try_get_grad_accumulator(*leaves.pointers[index]);
      is_reached[index] = seen.count(node.get());
    }
  });
}

const char* playtrace_foreach_add(TensorSlice sums, TensorSlice terms) {
  return caught([&] { at::_foreach_add_(sums.tensors(), terms.tensors()); });
}

bool playtrace_is_same_tensor(const at::Tensor* first, const at::Tensor* second) {
  return first->is_same(*second);
}

void playtrace_forget_autocast_copies() { at::autocast::clear_cache(); }
}
