// Adds a branch to a transformer's residual stream, and normalises the sum for the next branch:
//
//   sum    = x + gate × branch + offset
//   normed = layer_norm(sum) × (1 + scale) + shift
//
// Rows are [batch, groups, tokens]. A null pointer leaves its term or its result out.

// A vector for each group of rows. A stride is 0 where the vector is shared.
template <typename T>
struct GroupVectors {
  const T* values;
  i64 batch_stride, group_stride;
};

template <typename T>
FUNCTION const T* of_group(const GroupVectors<T>& all, i64 group, i64 groups) {
  if (!all.values) return nullptr;
  return all.values + group / groups * all.batch_stride + group % groups * all.group_stride;
}

template <typename T>
struct AddNorm {
  i64 groups, tokens, width;
  const f32* x;
  const T* branch;
  GroupVectors<f32> gate;
  GroupVectors<T> offset;
  GroupVectors<f32> shift, scale;
  // Without a branch, `sum` is `x`.
  f32* sum;
  T* normed;
  // Each row's mean and inverse deviation, for the backward pass.
  f32* moments;
};

// A unit is a row.
template <typename T>
FUNCTION void add_norm(const AddNorm<T>& a, i64 row) {
  const i64 group = row / a.tokens, width = a.width, start = row * width;
  f32* sum = a.sum + start;
  if (a.branch) {
    const f32 *x = a.x + start, *gate = of_group(a.gate, group, a.groups);
    const T *branch = a.branch + start, *offset = of_group(a.offset, group, a.groups);
    fill(sum, width, [&](i64 i) {
      return x[i] + (gate ? gate[i] : 1) * load(branch + i) + (offset ? load(offset + i) : 0);
    });
  }
  if (!a.normed) return;

  float total = 0, squares = 0;
  FOR_EACH(i, width) total += sum[i];
  const float mean = unit_sum(total) / width;
  FOR_EACH(i, width) squares += (sum[i] - mean) * (sum[i] - mean);
  const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);
  FOR_EACH(i, 2) a.moments[2 * row + i] = i ? inverse : mean;

  const f32* shift = of_group(a.shift, group, a.groups);
  const f32* scale = of_group(a.scale, group, a.groups);
  fill(a.normed + start, width, [&](i64 i) {
    const float normed = (sum[i] - mean) * inverse;
    return scale ? normed * (1 + scale[i]) + shift[i] : normed;
  });
}
KERNEL(add_norm, AddNorm)

// A name with `d_` is the loss's gradient for what it names.
template <typename T>
struct AddNormBackward {
  i64 groups, tokens, width, tile_rows;
  const T* branch;
  GroupVectors<f32> gate, scale;
  const f32 *sum, *moments, *d_sum;
  const T* d_normed;
  f32* d_x;
  T* d_branch;
  // [tiles, 4, width]: each tile's part of the gradients of the gate, offset, shift and scale.
  f32* d_vectors;
};

// Sets a row's `d_x` from the gradients of its norm and its sum, and adds to the tile's `d_shift`
// and `d_scale`.
template <typename T>
FUNCTION void norm_backward(const AddNormBackward<T>& a, i64 row, const f32* scale, f32* d_shift,
                            f32* d_scale) {
  const i64 width = a.width, start = row * width;
  const f32 *sum = a.sum + start, *d_sum = a.d_sum ? a.d_sum + start : nullptr;
  const T* d_normed = a.d_normed + start;
  const float mean = a.moments[2 * row], inverse = a.moments[2 * row + 1];
  // These are the plain layer norm, before its modulation, and the gradient there.
  const auto plain = [&](i64 i) { return (sum[i] - mean) * inverse; };
  const auto d_plain = [&](i64 i) { return load(d_normed + i) * (scale ? 1 + scale[i] : 1); };

  struct Sums { float d_shift, d_scale; };
  float along_ones = 0, along_plain = 0;
  const auto add = [&](i64 i) {
    along_ones += d_plain(i);
    along_plain += d_plain(i) * plain(i);
    return Sums{d_shift[i] + load(d_normed + i), d_scale[i] + load(d_normed + i) * plain(i)};
  };
  transform(width, add, [&](i64 i, Sums sums) { d_shift[i] = sums.d_shift, d_scale[i] = sums.d_scale; });
  const float mean_ones = unit_sum(along_ones) / width, mean_plain = unit_sum(along_plain) / width;
  fill(a.d_x + start, width, [&](i64 i) {
    return inverse * (d_plain(i) - mean_ones - plain(i) * mean_plain) + (d_sum ? d_sum[i] : 0);
  });
}

// Sets a row's `d_branch` from its `d_x`, and adds to the tile's `d_gate` and `d_offset`.
template <typename T>
FUNCTION void branch_backward(const AddNormBackward<T>& a, i64 row, const f32* gate, f32* d_gate,
                              f32* d_offset) {
  const i64 start = row * a.width;
  const f32* d_x = a.d_x + start;
  struct Results { float d_branch, d_gate, d_offset; };
  const auto compute = [&](i64 i) {
    if (!gate) return Results{d_x[i], 0, d_offset[i] + d_x[i]};
    const float gated = d_x[i] * load(a.branch + start + i);
    return Results{d_x[i] * gate[i], d_gate[i] + gated, d_offset[i] + d_x[i]};
  };
  transform(a.width, compute, [&](i64 i, Results results) {
    store(a.d_branch + start + i, results.d_branch);
    d_gate[i] = results.d_gate;
    d_offset[i] = results.d_offset;
  });
}

// A unit is a tile of rows in one group.
template <typename T>
FUNCTION void add_norm_backward(const AddNormBackward<T>& a, i64 tile) {
  const i64 tiles = (a.tokens + a.tile_rows - 1) / a.tile_rows, width = a.width;
  const i64 group = tile / tiles, first = tile % tiles * a.tile_rows;
  const f32 *gate = of_group(a.gate, group, a.groups), *scale = of_group(a.scale, group, a.groups);
  f32 *d_gate = a.d_vectors + tile * 4 * width, *d_offset = d_gate + width;
  f32 *d_shift = d_offset + width, *d_scale = d_shift + width;
  FOR_EACH(i, width) d_gate[i] = d_offset[i] = d_shift[i] = d_scale[i] = 0;

  for (i64 token = first; token < first + a.tile_rows && token < a.tokens; token++) {
    const i64 row = group * a.tokens + token;
    if (a.d_normed) norm_backward(a, row, scale, d_shift, d_scale);
    else fill(a.d_x + row * width, width, [&](i64 i) { return a.d_sum[row * width + i]; });
    if (a.d_branch) branch_backward(a, row, gate, d_gate, d_offset);
  }
}
KERNEL(add_norm_backward, AddNormBackward)
