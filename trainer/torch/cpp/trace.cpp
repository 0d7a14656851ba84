// Traces this thread's operators on the CPU, below autocast and autograd. The operators that arrive
// there are those that a GPU would run, so a trace can count a GPU's launches, and can stand in for
// a CUDA graph.

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <ATen/record_function.h>
#include <torch/library.h>

#include <map>
#include <set>

#include "status.h"

struct Counts {
  uint64_t launches, bytes, bf16_flops, f32_flops, uploads, reads, waits;
};

struct Trace {
  bool skips_products, records;
  Counts counts{};
  std::map<std::string, uint64_t> launches_by_name;
  struct Call {
    c10::OperatorHandle op;
    c10::Stack arguments, results;
  };
  std::vector<Call> calls;
  at::CallbackHandle callback = 0;
  int depth = 0;
};

namespace trace {

// libtorch reserves this dispatch key for libraries that intercept operators.
constexpr auto KEY = c10::DispatchKey::Fake;
const std::string ATTENTION = "aten::_scaled_dot_product_flash_attention_for_cpu";
const std::string ATTENTION_BACKWARD = ATTENTION + "_backward";
const std::set<std::string> ALLOCATIONS = {"aten::empty", "aten::empty_strided", "aten::resize_",
                                           "aten::set_"};
// On a GPU, these read a value or the size of their result.
const std::set<std::string> READS = {
    "aten::_local_scalar_dense", "aten::nonzero", "aten::masked_select",    "aten::_unique2",
    "aten::bincount",            "aten::equal",   "aten::repeat_interleave"};
// Any other operator that has a kernel for the CPU counts as one launch.
const std::map<std::string, int> LAUNCHES = {
    {"aten::copy_", 1},   {"aten::convolution", 2},  {"aten::convolution_backward", 3},
    {"aten::baddbmm", 2}, {ATTENTION_BACKWARD, 3}, {"aten::embedding_dense_backward", 3}};
// One launch of a `foreach` operator takes at most this many tensors of a list, and values.
constexpr int64_t FOREACH_TENSORS = 48, FOREACH_VALUES = 320 * 65536;

thread_local Trace* current = nullptr;

std::vector<at::Tensor> tensors_in(c10::ArrayRef<c10::IValue> values) {
  std::vector<at::Tensor> tensors;
  for (const auto& value : values) {
    if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
    if (!value.isList()) continue;
    for (auto& tensor : tensors_in(value.toListRef())) tensors.push_back(tensor);
  }
  return tensors;
}

// A dimension that is broadcast is read only once.
uint64_t bytes_in(c10::ArrayRef<c10::IValue> values) {
  uint64_t sum = 0;
  for (const auto& tensor : tensors_in(values)) {
    uint64_t bytes = tensor.element_size();
    for (int dim = 0; dim < tensor.dim(); dim++) bytes *= tensor.stride(dim) ? tensor.size(dim) : 1;
    sum += bytes;
  }
  return sum;
}

bool is_foreach(const std::string& name) {
  return name.rfind("aten::_foreach_", 0) == 0 || name == "aten::_fused_adamw_";
}

int64_t launches_of(const c10::FunctionSchema& schema, const c10::Stack& arguments) {
  const auto& name = schema.name();
  const auto& returns = schema.returns();
  const auto alias = returns.empty() ? nullptr : returns[0].alias_info();
  const bool returns_tensor = !returns.empty() && returns[0].type()->kind() == c10::TensorType::Kind;
  if (ALLOCATIONS.count(name) || (alias && !alias->isWrite())) return 0;
  if (is_foreach(name)) {
    int64_t values = 0, tensors = arguments[0].toListRef().size();
    for (const auto& tensor : tensors_in(arguments[0])) values += tensor.numel();
    return 1 + std::max((tensors - 1) / FOREACH_TENSORS, (values - 1) / FOREACH_VALUES);
  }
  if (!returns_tensor && !schema.is_mutable()) return 0;
  // cuBLAS adds only a vector by itself. Anything else is first copied into the result.
  if (name == "aten::addmm") return arguments[0].toTensor().dim() == 1 ? 1 : 2;
  return LAUNCHES.count(name) ? LAUNCHES.at(name) : 1;
}

// Returns the index of a matrix product's left factor, or -1 for any other operator.
int left_factor(const std::string& name) {
  if (name == "aten::mm" || name == "aten::bmm") return 0;
  return name.find("addmm") != name.npos || name == "aten::baddbmm" ? 1 : -1;
}

uint64_t flops_of(const std::string& name, const c10::Stack& arguments, const c10::Stack& results) {
  const auto at = [&](int index) { return arguments[index].toTensor(); };
  if (int left = left_factor(name); left >= 0) return 2 * at(left).numel() * at(left + 1).size(-1);
  if (name == ATTENTION || name == ATTENTION_BACKWARD) {
    const int q = name == ATTENTION_BACKWARD, products = q ? 5 : 2;
    const bool is_causal = arguments[q ? 7 : 4].toBool();
    return (is_causal ? 1 : 2) * products * at(q).numel() * at(q + 1).size(2);
  }
  const auto per_output = [](const at::Tensor& weight) { return weight.numel() / weight.size(0); };
  if (name == "aten::convolution") return 2 * results[0].toTensor().numel() * per_output(at(1));
  return name == "aten::convolution_backward" ? 4 * at(0).numel() * per_output(at(2)) : 0;
}

// Returns zeros in the shapes of a product's results, or nothing for any other operator.
c10::Stack zero_results(const c10::FunctionSchema& schema, const c10::Stack& arguments) {
  const auto& name = schema.name();
  const auto at = [&](int index) { return arguments[index].toTensor(); };
  if (int left = left_factor(name); left >= 0 && !schema.is_mutable()) {
    auto shape = at(left).sizes().vec();
    shape.back() = at(left + 1).size(-1);
    return {at::zeros(shape, at(left).options())};
  }
  // Attention's results are laid out as [B, N, heads, size].
  const auto like = [&](int index) {
    return at::zeros_like(at(index).transpose(1, 2), at::MemoryFormat::Contiguous).transpose(1, 2);
  };
  if (name == ATTENTION) return {like(0), at::zeros(at(0).sizes().slice(0, 3), at::kFloat)};
  return name == ATTENTION_BACKWARD ? c10::Stack{like(1), like(2), like(3)} : c10::Stack{};
}

// Keeps each tensor's memory and its present shape, as a graph does.
c10::Stack frozen(c10::Stack values) {
  for (auto& value : values) {
    const bool has_shape = value.isTensor() && value.toTensor().defined() && value.toTensor().dim();
    if (has_shape) value = value.toTensor().alias();
  }
  return values;
}

void add_launches(const std::string& name, uint64_t count) {
  current->launches_by_name[name] += count;
  current->counts.launches += count;
  if (count) current->counts.waits = current->counts.reads;
}

void intercept(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
  const auto& schema = op.schema();
  const auto& name = schema.name();
  const auto below = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, KEY);
  const bool has_kernel = op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
  // Any other operator is made of operators, which arrive here in turn.
  if (!current || !(has_kernel || LAUNCHES.count(name) || is_foreach(name))) {
    return op.redispatchBoxed(below, stack);
  }

  c10::impl::ExcludeDispatchKeyGuard inside(KEY);
  const c10::Stack arguments(stack->end() - schema.arguments().size(), stack->end());
  auto results = current->skips_products ? zero_results(schema, arguments) : c10::Stack{};
  if (results.empty()) {
    op.redispatchBoxed(below, stack);
    results.assign(stack->end() - schema.returns().size(), stack->end());
  } else {
    torch::jit::drop(*stack, arguments.size());
    stack->insert(stack->end(), results.begin(), results.end());
  }

  auto& counts = current->counts;
  if (const auto launches = launches_of(schema, arguments)) {
    add_launches(name, launches);
    counts.bytes += bytes_in(arguments) + (schema.is_mutable() ? 0 : bytes_in(results));
    if (const auto flops = flops_of(name, arguments, results)) {
      const bool is_bf16 = arguments[1].toTensor().scalar_type() == at::kBFloat16;
      (is_bf16 ? counts.bf16_flops : counts.f32_flops) += flops;
    }
    if (current->records) {
      current->calls.push_back({op, frozen(arguments), frozen(results)});
    }
  }
  counts.reads += READS.count(name);
}

// A move to the CPU from the CPU never reaches the key, so moves are seen where they are asked for.
std::unique_ptr<at::ObserverContext> before_operator(const at::RecordFunction& call) {
  if (current->depth++ > 0 || std::string_view(call.name()) != "aten::to") return nullptr;
  const auto inputs = call.inputs();
  // tch's `to` gives no type, and its `to_device_` begins with the device. Any other call is a cast.
  if (!inputs[1].isNone() && !inputs[1].isDevice()) return nullptr;
  const bool is_non_blocking = inputs[inputs.size() - 3].toBool();
  add_launches("aten::to", 1);
  (is_non_blocking ? current->counts.uploads : current->counts.reads)++;
  return nullptr;
}

void after_operator(const at::RecordFunction&, at::ObserverContext*) { current->depth--; }

}  // namespace trace

TORCH_LIBRARY_IMPL(_, Fake, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<trace::intercept>());
}

extern "C" {

// Returns null if this thread is being traced already.
Trace* playtrace_trace_begin(bool skips_products, bool records) {
  if (trace::current) return nullptr;
  trace::current = new Trace{skips_products, records};
  at::RecordFunctionCallback callback(trace::before_operator, trace::after_operator);
  callback.needsInputs(true).scopes({at::RecordScope::FUNCTION});
  trace::current->callback = at::addThreadLocalCallback(callback);
  c10::impl::tls_set_dispatch_key_included(trace::KEY, true);
  return trace::current;
}

void playtrace_trace_end(Trace* ended) {
  if (ended != trace::current) return;
  c10::impl::tls_set_dispatch_key_included(trace::KEY, false);
  at::removeCallback(ended->callback);
  trace::current = nullptr;
}

Counts playtrace_trace_counts(const Trace* traced) { return traced->counts; }

void playtrace_trace_operators(const Trace* traced, void* list,
                               void (*add)(void* list, const char* name, uint64_t launches)) {
  for (const auto& [name, launches] : traced->launches_by_name) add(list, name.c_str(), launches);
}

const char* playtrace_trace_replay(const Trace* traced) {
  return caught([&] {
    at::AutoDispatchBelowADInplaceOrView no_autograd;
    c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    for (const auto& [op, arguments, recorded] : traced->calls) {
      auto stack = arguments;
      op.callBoxed(stack);
      if (op.schema().is_mutable()) continue;
      const auto results = trace::tensors_in(stack), targets = trace::tensors_in(recorded);
      for (size_t index = 0; index < targets.size(); index++) targets[index].copy_(results[index]);
    }
  });
}

void playtrace_trace_free(Trace* traced) {
  playtrace_trace_end(traced);
  delete traced;
}
}
