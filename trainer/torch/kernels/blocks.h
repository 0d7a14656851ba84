// Kernels whose unit is a block: on a GPU, 32 warps that share memory. On a CPU, one thread still
// does the whole unit.
//
// FOR_EACH_THREAD divides a loop among all the block's threads. FOR_EACH_WARP divides one among its
// warps, each of which may use FOR_EACH and `unit_sum` inside. Outside those loops, every warp does
// the same work. A thread may read what another has written only after a `barrier`.

#ifdef __CUDACC_RTC__

constexpr int WARPS = 32;
// A thread reads this many neighbouring values at once.
constexpr int PACK = 8;
#define PACK_ALIGNMENT 16
#define SHARED alignas(PACK_ALIGNMENT) __shared__
#define FOR_EACH_WARP(index, count) \
  for (int index = threadIdx.y; index < (int)(count); index += WARPS)
#define FOR_EACH_THREAD(index, count) \
  for (int index = threadIdx.y * 32 + threadIdx.x; index < (int)(count); index += WARPS * 32)
#define UNROLLED _Pragma("unroll 8")

FUNCTION void barrier() { __syncthreads(); }
// Returns the largest of each thread's part, to all the warp's threads.
FUNCTION float unit_max(float part) {
  for (int distance = 16; distance; distance /= 2) {
    part = fmaxf(part, __shfl_xor_sync(~0u, part, distance));
  }
  return part;
}

#define BLOCK_KERNEL_OF_TYPE(name, Arguments, T)                                                \
  extern "C" __global__ void __launch_bounds__(WARPS * 32) name##_##T(Arguments<T> arguments,   \
                                                                      i64 units) {              \
    name(arguments, blockIdx.x);                                                                \
  }

#else

// The compiler vectorises a loop over single values by itself.
constexpr int PACK = 1;
#define PACK_ALIGNMENT T
#define SHARED
#define FOR_EACH_WARP(index, count) for (i64 index = 0, end = (count); index < end; index++)
#define FOR_EACH_THREAD FOR_EACH_WARP
#define UNROLLED

FUNCTION void barrier() {}
FUNCTION float unit_max(float part) { return part; }

#define BLOCK_KERNEL_OF_TYPE KERNEL_OF_TYPE

#endif

template <typename T>
struct alignas(PACK_ALIGNMENT) Pack {
  T values[PACK];
};

#define BLOCK_KERNEL(name, Arguments) \
  BLOCK_KERNEL_OF_TYPE(name, Arguments, f32) BLOCK_KERNEL_OF_TYPE(name, Arguments, bf16)
