// Takes one token through a transformer's layer in four launches, and samples the next in one.
//
// One token's products are of a matrix and a vector, and are bound by reading the weights. So each
// unit can afford to prepare the whole vector again for itself, which saves a launch.

// token_layer.rs has the same limits.
constexpr int MAX_WIDTH = 8192, MAX_HEAD_SIZE = 128, MAX_KEYS = 2048;
constexpr float LOWEST = -3e38f;

// Returns one pack's part of a dot product.
template <typename T>
FUNCTION float pack_dot(const T* row, const f32* vector, i64 index) {
  const Pack<T> left = ((const Pack<T>*)row)[index];
  const Pack<f32> right = ((const Pack<f32>*)vector)[index];
  float sum = 0;
  UNROLLED for (int i = 0; i < PACK; i++) sum += load(left.values + i) * right.values[i];
  return sum;
}

// All the warp's threads get the same result, so they may all write it.
template <typename T>
FUNCTION float warp_dot(const T* row, const f32* vector, i64 width) {
  float sum = 0;
  FOR_EACH(index, width / PACK) sum += pack_dot(row, vector, index);
  return unit_sum(sum);
}

FUNCTION float warp_max(const f32* values, i64 count) {
  float largest = LOWEST;
  FOR_EACH(i, count) largest = values[i] > largest ? values[i] : largest;
  return unit_max(largest);
}

FUNCTION void copy_vector(const f32* from, i64 width, f32* to) {
  FOR_EACH_THREAD(i, width) to[i] = from[i];
  barrier();
}

FUNCTION void normalise_vector(f32* vector, i64 width) {
  float total = 0, squares = 0;
  FOR_EACH(i, width) total += vector[i];
  const float mean = unit_sum(total) / width;
  FOR_EACH(i, width) squares += (vector[i] - mean) * (vector[i] - mean);
  const float inverse = inverse_root(unit_sum(squares) / width + 1e-6f);
  barrier();
  FOR_EACH_THREAD(i, width) vector[i] = (vector[i] - mean) * inverse;
  barrier();
}

// Projects the layer norm of a token to its query, key and value, adds the last two to the cache,
// and attends to the cache.
//
// The keys are divided into parts, as in flash decoding, and the next kernel merges their results.
// Part 0 has only the new key, so no unit reads what another writes.
template <typename T>
struct AttendToken {
  i64 heads, size, capacity, position, parts;
  const f32* x;
  const T *weight, *bias;
  // [2 × width]: a cosine and a sine for each pair of the query's channels, and then of the key's.
  const f32* rope;
  // The keys are [batch, heads, capacity, size], and the values [batch, heads, size, capacity].
  T *keys, *values;
  // [batch, heads, parts, size + 2]: a part's weighted values, its largest score, and the sum of its
  // weights. A key's weight is exp(score - largest).
  f32* results;
};

// A unit is one part of one head.
template <typename T>
FUNCTION void attend_token(const AttendToken<T>& a, i64 unit) {
  SHARED f32 x[MAX_WIDTH];
  SHARED f32 projected[3 * MAX_HEAD_SIZE];
  SHARED f32 scores[MAX_KEYS];
  const int size = a.size, width = a.heads * size, parts = a.parts;
  const int part = (int)unit % parts, head_of_batch = (int)unit / parts;
  const int batch_row = head_of_batch / (int)a.heads, head = head_of_batch % (int)a.heads;
  const bool is_new = part == 0;
  T* keys = a.keys + head_of_batch * a.capacity * size;
  T* values = a.values + head_of_batch * a.capacity * size;

  copy_vector(a.x + batch_row * width, width, x);
  normalise_vector(x, width);
  FOR_EACH_WARP(i, is_new ? 3 * size : size) {
    const i64 row = i / size * width + head * size + i % size;
    projected[i] = warp_dot(a.weight + row * width, x, width) + load(a.bias + row);
  }
  barrier();
  FOR_EACH_THREAD(pair, is_new ? size : size / 2) {
    const int i = 2 * pair;
    const f32* rope = a.rope + i / size * width + head * size + i % size;
    const float real = projected[i], imaginary = projected[i + 1];
    projected[i] = real * rope[0] - imaginary * rope[1];
    projected[i + 1] = real * rope[1] + imaginary * rope[0];
  }
  barrier();
  FOR_EACH_THREAD(i, is_new ? size : 0) {
    store(keys + a.position * size + i, projected[size + i]);
    store(values + i * a.capacity + a.position, projected[2 * size + i]);
  }
  barrier();

  const i64 first = is_new ? a.position : (part - 1) * a.position / (parts - 1);
  const i64 count = is_new ? 1 : part * a.position / (parts - 1) - first;
  const float scale = inverse_root(size);
  FOR_EACH_THREAD(key, count) {
    const T* row = keys + (first + key) * size;
    float sum = 0;
    UNROLLED for (int index = 0; index < size / PACK; index++) sum += pack_dot(row, projected, index);
    scores[key] = sum * scale;
  }
  barrier();
  const float largest = warp_max(scores, count);
  barrier();
  f32* weights = scores;
  FOR_EACH_THREAD(key, count) weights[key] = expf(scores[key] - largest);
  barrier();

  f32* result = a.results + unit * (size + 2);
  FOR_EACH_WARP(i, size) {
    const T* channel = values + i * a.capacity + first;
    float sum = 0;
    FOR_EACH(key, count) sum += weights[key] * load(channel + key);
    result[i] = unit_sum(sum);
  }
  float total = 0;
  FOR_EACH(key, count) total += weights[key];
  result[size] = largest;
  result[size + 1] = unit_sum(total);
}
BLOCK_KERNEL(attend_token, AttendToken)

// Merges the results of `attend_token` into what all heads found.
FUNCTION void merge_parts(const f32* results, int parts, int size, int width, f32* merged) {
  FOR_EACH_THREAD(channel, width) {
    const f32* head = results + channel / size * parts * (size + 2);
    float largest = LOWEST, sum = 0, total = 0;
    UNROLLED for (int part = 0; part < parts; part++) {
      const float score = head[part * (size + 2) + size];
      largest = score > largest ? score : largest;
    }
    UNROLLED for (int part = 0; part < parts; part++) {
      const f32* result = head + part * (size + 2);
      const float weight = expf(result[size] - largest);
      sum += weight * result[channel % size];
      total += weight * result[size + 1];
    }
    merged[channel] = sum / total;
  }
  barrier();
}

// The three products that follow attention in a layer.
enum Stage : i64 {
  ATTENTION_OUTPUT,     // residual + linear(merge_parts(input))
  FEED_FORWARD_HIDDEN,  // gelu(linear(layer_norm(input)))
  FEED_FORWARD_OUTPUT,  // residual + linear(input)
};

template <typename T>
struct ProjectToken {
  Stage stage;
  i64 inputs, outputs, tiles, parts, size;
  const f32 *input, *residual;
  const T *weight, *bias;
  f32* output;
};

// A unit is one tile of the outputs.
template <typename T>
FUNCTION void project_token(const ProjectToken<T>& a, i64 unit) {
  SHARED f32 x[MAX_WIDTH];
  const i64 batch_row = unit / a.tiles, tile = unit % a.tiles;
  if (a.stage == ATTENTION_OUTPUT) {
    const f32* results = a.input + batch_row * (a.inputs / a.size) * a.parts * (a.size + 2);
    merge_parts(results, a.parts, a.size, a.inputs, x);
  } else {
    copy_vector(a.input + batch_row * a.inputs, a.inputs, x);
  }
  if (a.stage == FEED_FORWARD_HIDDEN) normalise_vector(x, a.inputs);

  const i64 first = tile * a.outputs / a.tiles, count = (tile + 1) * a.outputs / a.tiles - first;
  FOR_EACH_WARP(i, count) {
    const i64 row = first + i, at = batch_row * a.outputs + row;
    const float y = warp_dot(a.weight + row * a.inputs, x, a.inputs) + load(a.bias + row);
    if (a.stage == FEED_FORWARD_HIDDEN) a.output[at] = 0.5f * y * (1 + erff(y * 0.70710678f));
    else a.output[at] = a.residual[at] + y;
  }
}
BLOCK_KERNEL(project_token, ProjectToken)

// Samples a token from its logits, and embeds it: `embedded = table[token] + offset`.
template <typename T>
struct SampleToken {
  i64 vocabulary, width, uniform_stride, offset_stride;
  const f32 *logits, *uniform, *temperature;
  const T* table;
  const f32* offset;
  i64* token;
  f32* embedded;
};

// Returns the probability of so many tokens together, times a factor that all tokens share.
FUNCTION float mass(const f32* logits, i64 count, float largest, float temperature) {
  const float inverse = 1 / temperature;
  float sum = 0;
  FOR_EACH(i, count) sum += expf((logits[i] - largest) * inverse);
  return unit_sum(sum);
}

// A unit is a row, and takes one warp. It finds by bisection the first token whose cumulative
// probability exceeds the uniform number.
template <typename T>
FUNCTION void sample_token(const SampleToken<T>& a, i64 row) {
  const f32* logits = a.logits + row * a.vocabulary;
  const float largest = warp_max(logits, a.vocabulary), temperature = *a.temperature;
  float goal = a.uniform[row * a.uniform_stride] * mass(logits, a.vocabulary, largest, temperature);
  i64 token = 0;
  for (i64 count = a.vocabulary; count > 1;) {
    const i64 half = count / 2;
    const float left = mass(logits + token, half, largest, temperature);
    // Rounding must not lead to a token that has no chance.
    if (goal >= left && mass(logits + token + half, count - half, largest, temperature) > 0) {
      goal -= left, token += half, count -= half;
    } else {
      count = half;
    }
  }
  a.token[row] = token;
  const f32* offset = a.offset + row * a.offset_stride;
  FOR_EACH(i, a.width) a.embedded[row * a.width + i] = load(a.table + token * a.width + i) + offset[i];
}
KERNEL(sample_token, SampleToken)
