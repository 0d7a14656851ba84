// Turns a projection [batch, tokens, 3 × width] into queries, and into keys beside their values.
// Queries and keys get an RMS norm over all heads, with a gain, and then their rotary positions.

// A pair of channels, which a rotary position turns as a complex number.
struct Pair {
  float real, imaginary;
};

template <typename T>
FUNCTION Pair load_pair(const T* from, i64 pair) {
  return {load(from + 2 * pair), load(from + 2 * pair + 1)};
}

template <typename T>
FUNCTION void store_pair(T* to, i64 pair, Pair value) {
  store(to + 2 * pair, value.real);
  store(to + 2 * pair + 1, value.imaginary);
}

// These work channel by channel.
FUNCTION Pair operator*(Pair a, Pair b) { return {a.real * b.real, a.imaginary * b.imaginary}; }
FUNCTION Pair operator*(Pair a, float b) { return {a.real * b, a.imaginary * b}; }
FUNCTION Pair operator+(Pair a, Pair b) { return {a.real + b.real, a.imaginary + b.imaginary}; }
FUNCTION float dot(Pair a, Pair b) { return a.real * b.real + a.imaginary * b.imaginary; }

// `turn` is a cosine and a sine. A `direction` of -1 turns the other way.
FUNCTION Pair rotate(Pair x, Pair turn, float direction) {
  const float cosine = turn.real, sine = direction * turn.imaginary;
  return {x.real * cosine - x.imaginary * sine, x.real * sine + x.imaginary * cosine};
}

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
    return fill(key + width, width, [&](i64 i) { return load(x + i); });
  }
  float squares = 0;
  FOR_EACH(i, width) squares += load(x + i) * load(x + i);
  const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);

  const f32 *gain = part ? a.gains[1] : a.gains[0], *rope = a.rope + token * width;
  T* out = part ? key : a.queries + row * width;
  const auto compute = [&](i64 i) {
    return rotate(load_pair(x, i) * inverse * load_pair(gain, i), load_pair(rope, i), 1);
  };
  transform(width / 2, compute, [&](i64 i, Pair value) { store_pair(out, i, value); });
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
  FOR_EACH(i, width / 2) store_pair(d_gain, i, {0, 0});

  for (i64 row = first; row < first + a.tile_rows && row < a.rows; row++) {
    const T* x = a.projection + (3 * row + part) * width;
    const T* d_out = part ? a.d_keys_values + row * 2 * width : a.d_queries + row * width;
    const f32* rope = a.rope + row % a.tokens * width;
    T* d_x = a.d_projection + (3 * row + part) * width;
    if (part) fill(d_x + width, width, [&](i64 i) { return load(d_out + width + i); });

    const auto d_unturned = [&](i64 i) { return rotate(load_pair(d_out, i), load_pair(rope, i), -1); };
    float squares = 0, along_x = 0;
    FOR_EACH(i, width / 2) {
      squares += dot(load_pair(x, i), load_pair(x, i));
      along_x += dot(d_unturned(i) * load_pair(gain, i), load_pair(x, i));
    }
    const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);
    const float mean_along_x = unit_sum(along_x) / width * inverse * inverse;

    struct Results { Pair d_x, d_gain; };
    const auto compute = [&](i64 i) {
      const Pair d = d_unturned(i), own = load_pair(x, i);
      return Results{(d * load_pair(gain, i) + own * -mean_along_x) * inverse,
                     load_pair(d_gain, i) + d * own * inverse};
    };
    transform(width / 2, compute, [&](i64 i, Results results) {
      store_pair(d_x, i, results.d_x);
      store_pair(d_gain, i, results.d_gain);
    });
  }
}
KERNEL(norm_rope_backward, NormRopeBackward)
