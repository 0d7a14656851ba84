// Limits the kernels among which libtorch's attention chooses.

#include <ATen/Context.h>

extern "C" void playtrace_allow_attention(bool cudnn, bool flash) {
  at::globalContext().setSDPUseCuDNN(cudnn);
  at::globalContext().setSDPUseFlash(flash);
}
