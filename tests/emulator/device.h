// Enough of CUDA C++ to compile the kernels for the host.
//
// A block's threads are fibres that take turns, each running to its next barrier. Turns alternate
// in direction, so a missing barrier changes the result. Warp operations count as barriers of the
// whole block, which holds for kernels whose warps all make the same ones.

#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <tuple>
#include <utility>

#define __global__
#define __device__
#define __shared__ static
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
// The only assembly converts a half.
#define asm(...) value = (float)*(const _Float16*)at

using std::isnan, std::max, std::min;

struct alignas(8) float2 { float x, y; };
struct alignas(16) double2 { double x, y; };
struct alignas(16) longlong2 { long long x, y; };
struct alignas(16) uint4 { unsigned x, y, z, w; };
inline float2 make_float2(float x, float y) { return {x, y}; }
inline double2 make_double2(double x, double y) { return {x, y}; }
inline longlong2 make_longlong2(long long x, long long y) { return {x, y}; }

inline float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __float2ll_rn(float x) { return std::llrint(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    unsigned long long bytes = (unsigned long long)high << 32 | low;
    unsigned result = 0;
    for (int k = 0; k < 4; k++) result |= (bytes >> 8 * (picks >> 4 * k & 7) & 0xFF) << 8 * k;
    return result;
}

template <typename T, typename V> T atomicAdd(T* at, V value) { return std::exchange(*at, *at + (T)value); }
template <typename T> T atomicMax(T* at, T value) { return std::exchange(*at, max(*at, value)); }
inline unsigned atomicCAS(unsigned* at, unsigned old, unsigned value) { return std::exchange(*at, *at == old ? value : *at); }

static struct { unsigned x, y; } threadIdx, blockIdx, blockDim, gridDim;

// Dynamic shared memory.
constexpr unsigned SHARED_WORDS = 16 * 1024;
extern "C" { unsigned words[SHARED_WORDS + 1024]; }

namespace fibres {

constexpr unsigned MOST = 512;
struct Fibre { void* resume[5]; bool has_started, is_done; char stack[32 * 1024]; };
static Fibre all[MOST];
static void* scheduler[5];
static std::function<void()> kernel;
static unsigned long long exchanged[MOST];

// Unlike `swapcontext`, these make no system call.
[[gnu::noinline]] static void jump(void** to) { __builtin_longjmp(to, 1); }
[[gnu::noinline]] static void yield() { if (!__builtin_setjmp(all[threadIdx.x].resume)) jump(scheduler); }

static void serve() {
    for (;; yield()) kernel(), all[threadIdx.x].is_done = true;
}

[[gnu::noinline]] static void resume(Fibre& fibre) {
    if (__builtin_setjmp(scheduler)) return;
    if (std::exchange(fibre.has_started, true)) jump(fibre.resume);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fibre.stack, 0, sizeof fibre.stack};
    makecontext(&start, serve, 0);
    setcontext(&start);
}

static void run_block() {
    static bool is_reversed;
    for (unsigned k = 0; k < blockDim.x; k++) all[k].is_done = false;
    for (bool is_running = true; std::exchange(is_running, false); is_reversed = !is_reversed) {
        for (unsigned k = 0; k < blockDim.x; k++) {
            threadIdx.x = is_reversed ? blockDim.x - 1 - k : k;
            if (!all[threadIdx.x].is_done) resume(all[threadIdx.x]), is_running = true;
        }
    }
}

template <typename T> T read(void* bytes) {
    T value;
    return std::memcpy((void*)&value, bytes, sizeof value), value;
}

// `shape` is the blocks along x and y, the threads, and the bytes of dynamic shared memory. Returns
// whether the kernel kept within those.
template <typename... Parameters>
bool launch(void (*function)(Parameters...), const unsigned* shape, void** arguments) {
    std::tuple<Parameters...> values{read<Parameters>(*arguments++)...};
    kernel = [&] { std::apply(function, values); };
    gridDim = {shape[0], shape[1]}, blockDim = {shape[2], 1};
    if (shape[2] > MOST || shape[3] > 4 * SHARED_WORDS) return false;
    unsigned *end = words + shape[3] / 4, poison = 0xABABABAB;
    std::fill(words, end + 1024, poison);
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++) {
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block();
    }
    return std::count(end, end + 1024, poison) == 1024;
}

}  // namespace fibres

inline void __syncthreads() { fibres::yield(); }

template <typename T> T __shfl_xor_sync(unsigned, T value, unsigned gap) {
    fibres::exchanged[threadIdx.x] = value;
    fibres::yield();
    value = fibres::exchanged[threadIdx.x ^ gap];
    fibres::yield();
    return value;
}

inline unsigned __ballot_sync(unsigned, bool vote) {
    fibres::exchanged[threadIdx.x] = vote;
    fibres::yield();
    unsigned votes = 0;
    for (unsigned lane = 0; lane < 32; lane++) votes |= fibres::exchanged[threadIdx.x / 32 * 32 + lane] << lane;
    fibres::yield();
    return votes;
}
