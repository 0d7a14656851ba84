// What lets one kernel's source run on a CPU and on a GPU. It includes no header of CUDA's.
//
// A kernel is a function of its arguments and the number of a unit of work, such as a row. On a GPU,
// a warp of 32 threads shares each unit's loops. On a CPU, one thread does the whole unit. A thread
// gets the same indices in every loop, so it may read back what it has written.

// Each argument takes 8 bytes, so Rust passes a kernel's arguments as an array.
typedef long long i64;

#ifdef __CUDACC_RTC__

#define FUNCTION __device__ __forceinline__
#define FOR_EACH(index, count) \
  _Pragma("unroll 4") for (int index = threadIdx.x; index < (int)(count); index += 32)

// Calls `write(index, compute(index))` for each index. A load cannot overtake an earlier store, so a
// loop that does both would wait for memory at every index. This one computes eight before it writes.
template <typename Compute, typename Write>
FUNCTION void transform(i64 count, Compute compute, Write write) {
  constexpr int AHEAD = 8;
  int index = threadIdx.x;
  for (; index + 32 * (AHEAD - 1) < count; index += 32 * AHEAD) {
    decltype(compute(0)) results[AHEAD];
    _Pragma("unroll") for (int at = 0; at < AHEAD; at++) results[at] = compute(index + 32 * at);
    _Pragma("unroll") for (int at = 0; at < AHEAD; at++) write(index + 32 * at, results[at]);
  }
  for (; index < count; index += 32) write(index, compute(index));
}

// Returns the sum of each thread's part, to all the unit's threads.
FUNCTION float unit_sum(float part) {
  for (int distance = 16; distance; distance /= 2) part += __shfl_xor_sync(~0u, part, distance);
  return part;
}
FUNCTION float inverse_root(float value) { return rsqrtf(value); }
FUNCTION unsigned to_bits(float value) { return __float_as_uint(value); }
FUNCTION float from_bits(unsigned bits) { return __uint_as_float(bits); }

#define KERNEL_OF_TYPE(name, Arguments, T)                                     \
  extern "C" __global__ void name##_##T(Arguments<T> arguments, i64 units) {   \
    const i64 unit = (i64)blockIdx.x * blockDim.y + threadIdx.y;               \
    if (unit < units) name(arguments, unit);                                   \
  }

#else

#include <cmath>
#include <cstring>

#define FUNCTION static inline
#define FOR_EACH(index, count) \
  _Pragma("GCC ivdep") for (i64 index = 0, end = (count); index < end; index++)

template <typename Compute, typename Write>
FUNCTION void transform(i64 count, Compute compute, Write write) {
  FOR_EACH(index, count) write(index, compute(index));
}
FUNCTION float unit_sum(float part) { return part; }
FUNCTION float inverse_root(float value) { return 1 / std::sqrt(value); }
FUNCTION unsigned to_bits(float value) {
  unsigned bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}
FUNCTION float from_bits(unsigned bits) {
  float value;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

#if defined(__x86_64__) && defined(__linux__) && !defined(__clang__)
#define VECTORISED __attribute__((flatten, target_clones("avx2", "default")))
#else
#define VECTORISED
#endif

#define KERNEL_OF_TYPE(name, Arguments, T)                                    \
  VECTORISED static void name##_##T(const i64* words, i64 first, i64 last) {  \
    Arguments<T> arguments;                                                   \
    std::memcpy(&arguments, words, sizeof arguments);                         \
    for (i64 unit = first; unit < last; unit++) name(arguments, unit);        \
  }                                                                           \
  static const bool has_##name##_##T = add_kernel(#name "_" #T, name##_##T, sizeof(Arguments<T>));

#endif

typedef float f32;

struct bf16 {
  unsigned short bits;
};

FUNCTION float load(const f32* from) { return *from; }
FUNCTION float load(const bf16* from) { return from_bits((unsigned)from->bits << 16); }
FUNCTION void store(f32* to, float value) { *to = value; }
// Rounds to the nearest, and ties to even.
FUNCTION void store(bf16* to, float value) {
  const unsigned bits = to_bits(value);
  to->bits = value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Sets `to[index]` to `compute(index)` for each index.
template <typename T, typename Compute>
FUNCTION void fill(T* to, i64 count, Compute compute) {
  transform(count, compute, [&](i64 index, float value) { store(to + index, value); });
}

// Defines `name_f32` and `name_bf16`. Either computes in f32, and T is only the type in memory.
#define KERNEL(name, Arguments) \
  KERNEL_OF_TYPE(name, Arguments, f32) KERNEL_OF_TYPE(name, Arguments, bf16)
