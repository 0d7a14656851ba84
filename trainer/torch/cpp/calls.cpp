// Thin wrappers of libtorch's functions.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_addmm_activation.h>
#include <ATen/ops/_fused_adamw.h>
#include <c10/core/Event.h>

#include "status.h"

extern "C" {

void playtrace_set_autocast(bool cuda, bool enabled) {
  const auto device = cuda ? at::kCUDA : at::kCPU;
  at::autocast::set_autocast_dtype(device, at::kBFloat16);
  at::autocast::set_autocast_enabled(device, enabled);
  at::autocast::clear_cache();
}

const char* playtrace_allow_tf32(bool allowed) {
  return caught([&] {
    at::globalContext().setAllowTF32CuBLAS(allowed);
    at::globalContext().setAllowTF32CuDNN(allowed);
  });
}

struct AdamW {
  const at::Tensor *weights, *gradient, *exp_avg, *exp_avg_sq, *step, *grad_scale;
  double learning_rate, betas[2], weight_decay, epsilon;
};

const char* playtrace_adamw(const AdamW* args) {
  return caught([&] {
    at::_fused_adamw_({*args->weights}, {*args->gradient}, {*args->exp_avg}, {*args->exp_avg_sq},
                      {}, {*args->step}, args->learning_rate, args->betas[0], args->betas[1],
                      args->weight_decay, args->epsilon, /*amsgrad=*/false, /*maximize=*/false,
                      *args->grad_scale);
  });
}

const char* playtrace_linear_gelu(const at::Tensor* rows, const at::Tensor* weight,
                                  const at::Tensor* bias, at::Tensor* result) {
  return caught([&] {
    *result = at::_addmm_activation(*bias, *rows, weight->t(), /*beta=*/1, /*alpha=*/1,
                                    /*use_gelu=*/true);
  });
}

bool playtrace_is_sole_owner(const at::Tensor* tensor) {
  return tensor->use_count() == 1 && tensor->storage().use_count() == 1;
}

const char* playtrace_set_gpu(int gpu) {
  return caught([&] { at::accelerator::setDeviceIndex(gpu); });
}

const char* playtrace_gpu_memory(int gpu, uint64_t* total, uint64_t* peak) {
  return caught([&] {
    *total = at::accelerator::getMemoryInfo(gpu).second;
    const auto all_pools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    *peak = at::accelerator::getDeviceStats(gpu).allocated_bytes[all_pools].peak;
  });
}

const char* playtrace_release_gpu_memory() { return caught(at::accelerator::emptyCache); }

const char* playtrace_event_record(int gpu, c10::Event** event) {
  return caught([&] {
    auto made = std::make_unique<c10::Event>(at::kCUDA);
    made->record(at::accelerator::getCurrentStream(gpu));
    *event = made.release();
  });
}

const char* playtrace_event_query(const c10::Event* event, bool* is_done) {
  return caught([&] { *is_done = event->query(); });
}

void playtrace_event_free(c10::Event* event) { delete event; }
}
