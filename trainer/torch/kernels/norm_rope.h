// Turns a projection [batch, tokens, 3 × width] into queries, and into keys beside their values.
// Queries and keys get an RMS norm over all heads, with a gain, and then their rotary positions.

template <typename T>
struct NormRope {
  i64 tokens, width;
  const T* projection;
  // The gains of the queries and of the keys.
  const f32* gains[2];
  // [tokens, width]: a cosine and a sine for each pair of channels.
  const f32* rope;
  T *queries, *keys_values;
  // The keys and values may be part of a longer cache.
  i64 keys_values_batch_stride;
};

// A unit is one part of a row: its query, its key or its value.
template <typename T>
FUNCTION void norm_rope(const NormRope<T>& a, i64 unit) {
  const i64 row = unit / 3, part = unit % 3, token = row % a.tokens, width = a.width;
  const T* x = a.projection + unit * width;
  T* key = a.keys_values + row / a.tokens * a.keys_values_batch_stride + token * 2 * width;
  if (part == 2) {
    FOR_EACH(i, width) key[width + i] = x[i];
    return;
  }
  float squares = 0;
  FOR_EACH(i, width) squares += load(x + i) * load(x + i);
  const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);

  const f32 *gain = part ? a.gains[1] : a.gains[0], *rope = a.rope + token * width;
  T* out = part ? key : a.queries + row * width;
  FOR_EACH(pair, width / 2) {
    const i64 i = 2 * pair, j = i + 1;
    const float real = load(x + i) * inverse * gain[i], imaginary = load(x + j) * inverse * gain[j];
    store(out + i, real * rope[i] - imaginary * rope[j]);
    store(out + j, real * rope[j] + imaginary * rope[i]);
  }
}
KERNEL(norm_rope, NormRope)

// A name with `d_` is the loss's gradient for what it names.
template <typename T>
struct NormRopeBackward {
  i64 rows, tokens, width, tile_rows;
  const T* projection;
  const f32 *gains[2], *rope;
  const T *d_queries, *d_keys_values;
  T* d_projection;
  // [tiles, 2, width]: each tile's part of the gains' gradients.
  f32* d_gains;
};

// A unit is the queries of a tile of rows, or their keys and values.
template <typename T>
FUNCTION void norm_rope_backward(const NormRopeBackward<T>& a, i64 unit) {
  const i64 first = unit / 2 * a.tile_rows, part = unit % 2, width = a.width;
  const f32* gain = part ? a.gains[1] : a.gains[0];
  f32* d_gain = a.d_gains + unit * width;
  FOR_EACH(pair, width / 2) d_gain[2 * pair] = d_gain[2 * pair + 1] = 0;

  for (i64 row = first; row < first + a.tile_rows && row < a.rows; row++) {
    const T* x = a.projection + (3 * row + part) * width;
    const T* d_out = part ? a.d_keys_values + row * 2 * width : a.d_queries + row * width;
    const f32* rope = a.rope + row % a.tokens * width;
    T* d_x = a.d_projection + (3 * row + part) * width;
    if (part) FOR_EACH(i, width) d_x[width + i] = d_out[width + i];

    float squares = 0, along_x = 0;
    FOR_EACH(pair, width / 2) {
      const i64 i = 2 * pair, j = i + 1;
      const float d_real = load(d_out + i) * rope[i] + load(d_out + j) * rope[j];
      const float d_imaginary = load(d_out + j) * rope[i] - load(d_out + i) * rope[j];
      squares += load(x + i) * load(x + i) + load(x + j) * load(x + j);
      along_x += d_real * gain[i] * load(x + i) + d_imaginary * gain[j] * load(x + j);
    }
    const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);
    along_x = unit_sum(along_x) / width * inverse * inverse;
    FOR_EACH(pair, width / 2) {
      const i64 i = 2 * pair, j = i + 1;
      const float d_real = load(d_out + i) * rope[i] + load(d_out + j) * rope[j];
      const float d_imaginary = load(d_out + j) * rope[i] - load(d_out + i) * rope[j];
      d_gain[i] += d_real * load(x + i) * inverse;
      d_gain[j] += d_imaginary * load(x + j) * inverse;
      store(d_x + i, inverse * (d_real * gain[i] - load(x + i) * along_x));
      store(d_x + j, inverse * (d_imaginary * gain[j] - load(x + j) * along_x));
    }
  }
}
KERNEL(norm_rope_backward, NormRopeBackward)
