// libtorch's collectives. Gloo and NCCL are made apart, and are then both used as a c10d::Backend.

#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "status.h"

struct Rendezvous {
  // The store is a file if the port is 0.
  const char *host_or_file, *prefix;
  uint16_t port;
  bool is_server, is_local;
  int listener, rank, world_size;
  int64_t timeout_s;
};

enum class Collective : int { ALL_REDUCE, REDUCE_SCATTER, ALL_GATHER };

namespace collectives {

using c10::intrusive_ptr;
using c10d::Backend;

// The header of ProcessGroupNCCL needs the CUDA toolkit, so its constructors come as symbols.
// ProcessGroupNCCL derives only from Backend, and its options only from Backend's.
using ConstructOptions = void (*)(void* memory, bool is_high_priority_stream);
using ConstructNccl = void (*)(void* memory, intrusive_ptr<c10d::Store>, int rank, int world_size,
                               intrusive_ptr<Backend::Options>);
// In PyTorch 2.11, ProcessGroupNCCL takes 1,112 bytes.
constexpr size_t OBJECT_BYTES = 16384;

intrusive_ptr<c10d::Store> open_store(const Rendezvous& args) {
  const std::chrono::seconds timeout(args.timeout_s);
  c10::intrusive_ptr<c10d::Store> store;
  if (args.port == 0) {
    store = c10::make_intrusive<c10d::FileStore>(args.host_or_file, args.world_size);
    store->setTimeout(timeout);
    // The leader deletes the file once all have met, so the store is never destroyed. Its destructor
    // would create the file again, and can leave it behind when processes end at the same time.
    c10::raw::intrusive_ptr::incref(store.get());
  } else {
    c10d::TCPStoreOptions options;
    options.port = args.port;
    options.isServer = args.is_server;
    options.timeout = timeout;
    if (args.listener >= 0) options.masterListenFd = args.listener;
    store = c10::make_intrusive<c10d::TCPStore>(args.host_or_file, options);
  }
  return c10::make_intrusive<c10d::PrefixStore>(args.prefix, store);
}

template <typename Base, typename Construct, typename... Arguments>
intrusive_ptr<Base> construct(Construct constructor, Arguments... arguments) {
  void* memory = ::operator new(OBJECT_BYTES);
  constructor(memory, arguments...);
  return intrusive_ptr<Base>::unsafe_steal_from_new(static_cast<Base*>(memory));
}

void configure_nccl(bool is_local) {
#ifndef _WIN32
  // NCCL would listen on the machine's network. The user's own choice stays.
  if (is_local) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  // Our own watchdog ends a job that has lost a process, with advice. libtorch's would crash it, or
  // would cut a sum short and let the process go on with the result.
  setenv("TORCH_NCCL_ASYNC_ERROR_HANDLING", "0", /*overwrite=*/1);
  // These would have libtorch keep polling the store, whose file is deleted once all have met.
  setenv("TORCH_NCCL_DUMP_ON_TIMEOUT", "0", /*overwrite=*/1);
  setenv("TORCH_NCCL_PROPAGATE_ERROR", "0", /*overwrite=*/1);
  setenv("TORCH_NCCL_ENABLE_MONITORING", "0", /*overwrite=*/0);
#endif
}

}  // namespace collectives

extern "C" {

const char* playtrace_store_open(const Rendezvous* args, c10d::Store** store) {
  return caught([&] { *store = collectives::open_store(*args).release(); });
}

void playtrace_store_free(c10d::Store* store) { c10::intrusive_ptr<c10d::Store>::reclaim(store); }

const char* playtrace_gloo_join(const Rendezvous* args, c10d::Store* store, c10d::Backend** backend) {
  using Gloo = c10d::ProcessGroupGloo;
  return caught([&] {
    const std::chrono::seconds timeout(args->timeout_s);
    auto options =
        args->is_local ? Gloo::Options::create(timeout) : Gloo::Options::create_default(timeout);
    if (args->is_local) options->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
    const auto shared = c10::intrusive_ptr<c10d::Store>::reclaim_copy(store);
    *backend = c10::make_intrusive<Gloo>(shared, args->rank, args->world_size, options).release();
  });
}

const char* playtrace_nccl_join(const Rendezvous* args, c10d::Store* store,
                                collectives::ConstructOptions construct_options,
                                collectives::ConstructNccl construct_nccl, c10d::Backend** backend) {
  return caught([&] {
    collectives::configure_nccl(args->is_local);
    // On a stream of high priority, a sum is not held up by the backward pass's kernels.
    const auto options = collectives::construct<c10d::Backend::Options>(construct_options, true);
    options->timeout = std::chrono::seconds(args->timeout_s);
    options->group_name = "0";
    const c10::intrusive_ptr<c10d::Store> own = c10::make_intrusive<c10d::PrefixStore>(
        "nccl", c10::intrusive_ptr<c10d::Store>::reclaim_copy(store));
    *backend = collectives::construct<c10d::Backend>(construct_nccl, own, args->rank,
                                                     args->world_size, options)
                   .release();
  });
}

// A negative timeout stands for the backend's own. An all-reduce ignores `part`.
const char* playtrace_collective_start(c10d::Backend* backend, Collective collective,
                                       const at::Tensor* whole, const at::Tensor* part,
                                       int64_t timeout_s, c10d::Work** work) {
  return caught([&] {
    std::vector<at::Tensor> wholes{*whole};
    at::Tensor own = *part;
    if (collective == Collective::REDUCE_SCATTER) {
      *work = backend->_reduce_scatter_base(own, wholes[0]).release();
    } else if (collective == Collective::ALL_GATHER) {
      *work = backend->_allgather_base(wholes[0], own).release();
    } else {
      c10d::AllreduceOptions options;
      if (timeout_s >= 0) options.timeout = std::chrono::seconds(timeout_s);
      *work = backend->allreduce(wholes, options).release();
    }
  });
}

const char* playtrace_work_wait(c10d::Work* work) {
  return caught([&] { work->wait(); });
}

void playtrace_work_free(c10d::Work* work) { c10::intrusive_ptr<c10d::Work>::reclaim(work); }

// Shutting NCCL down in the usual way would wait for the other processes, which may be gone.
void playtrace_backend_leave(c10d::Backend* backend) {
  const auto owned = c10::intrusive_ptr<c10d::Backend>::reclaim(backend);
  caught([&] { owned->abort(); });
}
}
