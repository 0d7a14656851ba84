// A list of tensors that Rust lends for one call.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

struct TensorSlice {
  const at::Tensor* const* pointers;
  size_t count;

  std::vector<at::Tensor> tensors() const {
    std::vector<at::Tensor> list;
    list.reserve(count);
    for (size_t index = 0; index < count; index++) list.push_back(*pointers[index]);
    return list;
  }
};
