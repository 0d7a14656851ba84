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
    if (gate) FOR_EACH(i, width) sum[i] = x[i] + gate[i] * load(branch + i);
    else FOR_EACH(i, width) sum[i] = x[i] + load(branch + i);
    if (offset) FOR_EACH(i, width) sum[i] += load(offset + i);
  }
  if (!a.normed) return;

  float total = 0, squares = 0;
  FOR_EACH(i, width) total += sum[i];
  const float mean = unit_sum(total) / width;
  FOR_EACH(i, width) squares += (sum[i] - mean) * (sum[i] - mean);
  const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);
  FOR_EACH(i, 2) a.moments[2 * row + i] = i ? inverse : mean;

  T* normed = a.normed + start;
  const f32 *shift = of_group(a.shift, group, a.groups), *scale = of_group(a.scale, group, a.groups);
  if (scale) FOR_EACH(i, width) store(normed + i, (sum[i] - mean) * inverse * (1 + scale[i]) + shift[i]);
  else FOR_EACH(i, width) store(normed + i, (sum[i] - mean) * inverse);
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
    const i64 row = group * a.tokens + token, start = row * width;
    f32* d_x = a.d_x + start;
    if (a.d_normed) {
      const f32* sum = a.sum + start;
      const T* d_normed = a.d_normed + start;
      const float mean = a.moments[2 * row], inverse = a.moments[2 * row + 1];
      float along_ones = 0, along_unit = 0;
      FOR_EACH(i, width) {
        const float unit = (sum[i] - mean) * inverse, d = load(d_normed + i);
        d_x[i] = scale ? d * (1 + scale[i]) : d;
        along_ones += d_x[i];
        along_unit += d_x[i] * unit;
        if (scale) d_shift[i] += d, d_scale[i] += d * unit;
      }
      along_ones = unit_sum(along_ones) / width;
      along_unit = unit_sum(along_unit) / width * inverse;
      FOR_EACH(i, width) {
        const float d = inverse * (d_x[i] - along_ones - (sum[i] - mean) * along_unit);
        d_x[i] = a.d_sum ? d + a.d_sum[start + i] : d;
      }
    } else {
      FOR_EACH(i, width) d_x[i] = a.d_sum[start + i];
    }
    if (!a.d_branch) continue;
    FOR_EACH(i, width) {
      store(a.d_branch + start + i, gate ? d_x[i] * gate[i] : d_x[i]);
      d_offset[i] += d_x[i];
      if (gate) d_gate[i] += d_x[i] * load(a.branch + start + i);
    }
  }
}
KERNEL(add_norm_backward, AddNormBackward)
