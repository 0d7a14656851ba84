// Each call that can fail returns null, or a message that lasts until its thread's next failure.

#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>
#include <ATen/autocast_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <c10/core/Event.h>
#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

using Gloo = c10d::ProcessGroupGloo;

template <typename Call>
static const char* caught(Call call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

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
  const at::Tensor *weights, *gradient, *mean, *mean_square, *step, *divisor;
  double learning_rate, betas[2], weight_decay, epsilon;
};

const char* playtrace_adamw(const AdamW* it) {
  return caught([&] {
    at::_fused_adamw_({*it->weights}, {*it->gradient}, {*it->mean}, {*it->mean_square}, {},
                      {*it->step}, it->learning_rate, it->betas[0], it->betas[1], it->weight_decay,
                      it->epsilon, /*amsgrad=*/false, /*maximize=*/false, *it->divisor);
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

const char* playtrace_event_has_passed(const c10::Event* event, bool* has_passed) {
  return caught([&] { *has_passed = event->query(); });
}

void playtrace_event_free(c10::Event* event) { delete event; }

struct Meeting {
  // A file if there is no port.
  const char *host_or_file, *prefix;
  uint16_t port;
  bool serves, is_local;
  int listener, rank, size;
  int64_t patience_s;
};

const char* playtrace_gloo_join(const Meeting* it, Gloo** gloo) {
  return caught([&] {
    const std::chrono::seconds patience(it->patience_s);
    c10::intrusive_ptr<c10d::Store> store;
    if (it->port == 0) {
      store = c10::make_intrusive<c10d::FileStore>(it->host_or_file, it->size);
      store->setTimeout(patience);
    } else {
      c10d::TCPStoreOptions options;
      options.port = it->port;
      options.isServer = it->serves;
      options.timeout = patience;
      if (it->listener >= 0) options.masterListenFd = it->listener;
      store = c10::make_intrusive<c10d::TCPStore>(it->host_or_file, options);
    }
    auto options = it->is_local ? Gloo::Options::create(patience) : Gloo::Options::create_default(patience);
    if (it->is_local) options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
#ifndef _WIN32
    // NCCL, which starts next, would listen on the machine's network. The user's own choice stays.
    if (it->is_local) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
#endif
    store = c10::make_intrusive<c10d::PrefixStore>(it->prefix, store);
    *gloo = c10::make_intrusive<Gloo>(store, it->rank, it->size, options).release();
  });
}

const char* playtrace_gloo_sum(Gloo* gloo, const at::Tensor* values, int64_t patience_s) {
  return caught([&] {
    std::vector<at::Tensor> tensors{*values};
    c10d::AllreduceOptions options;
    options.timeout = std::chrono::seconds(patience_s);
    gloo->allreduce(tensors, options)->wait();
  });
}

void playtrace_gloo_leave(Gloo* gloo) { c10::intrusive_ptr<Gloo>::reclaim(gloo); }
}
