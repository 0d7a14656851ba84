// Thin wrappers of libtorch's functions.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <c10/core/Event.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "status.h"

using Gloo = c10d::ProcessGroupGloo;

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

struct Rendezvous {
  // The store is a file if the port is 0.
  const char *host_or_file, *prefix;
  uint16_t port;
  bool is_server, is_local;
  int listener, rank, world_size;
  int64_t timeout_s;
};

const char* playtrace_gloo_join(const Rendezvous* args, Gloo** gloo) {
  return caught([&] {
    const std::chrono::seconds timeout(args->timeout_s);
    c10::intrusive_ptr<c10d::Store> store;
    if (args->port == 0) {
      store = c10::make_intrusive<c10d::FileStore>(args->host_or_file, args->world_size);
      store->setTimeout(timeout);
      // The leader deletes the file once all have met, so the store is never destroyed. Its destructor
      // would create the file again, and can leave it behind when processes end at the same time.
      c10::raw::intrusive_ptr::incref(store.get());
    } else {
      c10d::TCPStoreOptions options;
      options.port = args->port;
      options.isServer = args->is_server;
      options.timeout = timeout;
      if (args->listener >= 0) options.masterListenFd = args->listener;
      store = c10::make_intrusive<c10d::TCPStore>(args->host_or_file, options);
    }
    auto options =
        args->is_local ? Gloo::Options::create(timeout) : Gloo::Options::create_default(timeout);
    if (args->is_local) options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
#ifndef _WIN32
    // NCCL, which starts next, would listen on the machine's network. The user's own choice stays.
    if (args->is_local) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
#endif
    store = c10::make_intrusive<c10d::PrefixStore>(args->prefix, store);
    *gloo = c10::make_intrusive<Gloo>(store, args->rank, args->world_size, options).release();
  });
}

const char* playtrace_gloo_all_reduce(Gloo* gloo, const at::Tensor* values, int64_t timeout_s) {
  return caught([&] {
    std::vector<at::Tensor> tensors{*values};
    c10d::AllreduceOptions options;
    options.timeout = std::chrono::seconds(timeout_s);
    gloo->allreduce(tensors, options)->wait();
  });
}

void playtrace_gloo_leave(Gloo* gloo) { c10::intrusive_ptr<Gloo>::reclaim(gloo); }
}
