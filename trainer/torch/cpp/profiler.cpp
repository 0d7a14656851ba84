// Drives libtorch's Kineto profiler, as `torch.profiler` does.

#include <torch/csrc/autograd/profiler_kineto.h>

#include "status.h"

struct ProfiledEvent {
  const char* name;
  bool is_on_gpu;
  uint64_t thread, start_ns, duration_ns;
};

extern "C" {

const char* playtrace_profiler_start(bool cuda) {
  return caught([&] {
    using namespace torch::profiler::impl;
    const ProfilerConfig config(ProfilerState::KINETO);
    std::set<ActivityType> activities{ActivityType::CPU};
    if (cuda) activities.insert(ActivityType::CUDA);
    torch::autograd::profiler::prepareProfiler(config, activities);
    torch::autograd::profiler::enableProfiler(config, activities);
  });
}

const char* playtrace_profiler_stop(void* list, void (*add)(void* list, const ProfiledEvent*)) {
  return caught([&] {
    const auto result = torch::autograd::profiler::disableProfiler();
    for (const auto& event : result->events()) {
      const auto name = event.name();
      const ProfiledEvent profiled{name.c_str(), event.deviceType() == c10::DeviceType::CUDA,
                                   event.startThreadId(), event.startNs(), event.durationNs()};
      add(list, &profiled);
    }
  });
}
}
