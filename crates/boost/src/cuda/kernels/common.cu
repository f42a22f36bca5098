// What all kernels share. A scalar parameter is 8 bytes wide unless it is a float, and each struct
// mirrors the `#[repr(C)]` one of the same name in Rust.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void

constexpr u32 WARP = 32;
constexpr u32 WHOLE_WARP = 0xFFFFFFFF;
constexpr u32 NONE = 0xFFFFFFFF;

__device__ inline u64 thread_index() { return (u64)blockIdx.x * blockDim.x + threadIdx.x; }

__device__ inline u64 thread_count() { return (u64)gridDim.x * blockDim.x; }

__device__ inline float not_a_number() { return __uint_as_float(0x7FC00000); }

// `Stream::at`.
__device__ inline u64 random_at(u64 stream, u64 index) {
    u64 x = stream + (index + 1) * 0x9E3779B97F4A7C15ull;
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ull;
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBull;
    return x ^ (x >> 31);
}

__device__ inline u32 sort_key(float value) {
    u32 bits = __float_as_uint(value == 0.0f ? 0.0f : value);
    return bits ^ ((u32)((int)bits >> 31) | 1u << 31);
}

__device__ inline u64 warp_sum(u64 value) {
    for (u32 gap = WARP / 2; gap > 0; gap /= 2) value += __shfl_xor_sync(WHOLE_WARP, value, gap);
    return value;
}

// Whether ascending `codes` hold `code`.
__device__ inline bool lists(const u32* codes, u32 count, u32 code) {
    u32 low = 0, high = count;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (codes[middle] < code) low = middle + 1; else high = middle;
    }
    return low < count && codes[low] == code;
}
