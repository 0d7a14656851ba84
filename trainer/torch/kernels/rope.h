// Turns the first pairs of channels in each row by their rotary positions, and copies the others.

template <typename T>
struct Rotate {
  i64 tokens, width, rotated, rope_stride;
  // This is 1, or -1 to turn the other way, as the backward pass does.
  i64 direction;
  const T* x;
  // [tokens, rotated]: a cosine and a sine for each pair of channels.
  const f32* rope;
  T* out;
};

// A unit is a row.
template <typename T>
FUNCTION void rotate(const Rotate<T>& a, i64 row) {
  const T* x = a.x + row * a.width;
  const f32* rope = a.rope + row % a.tokens * a.rope_stride;
  const float direction = a.direction;
  T* out = a.out + row * a.width;
  FOR_EACH(pair, a.rotated / 2) {
    const i64 i = 2 * pair, j = i + 1;
    const float real = load(x + i), imaginary = load(x + j), sine = direction * rope[j];
    store(out + i, real * rope[i] - imaginary * sine);
    store(out + j, real * sine + imaginary * rope[i]);
  }
  FOR_EACH(i, a.width - a.rotated) out[a.rotated + i] = x[a.rotated + i];
}
KERNEL(rotate, Rotate)
