// Gradients, and making their sums exact. A pair has its gradient in x and its Hessian in y.

KERNEL fill_runs(const float* values, u64 rows, u64 count, float* out) {
    if (thread_index() < count) out[thread_index()] = values[thread_index() / rows];
}

KERNEL take_values(const float* values, const u64* places, u64 count, float* out) {
    if (thread_index() < count) out[thread_index()] = values[places[thread_index()]];
}

// The softmax of one row, whose margins are `stride` apart.
struct Softmax {
    const float* margins;
    u64 stride;
    float greatest, total;

    __device__ Softmax(const float* margins, u64 stride, u64 classes)
        : margins(margins), stride(stride), greatest(__uint_as_float(0xFF800000)), total(0.0f) {
        for (u64 k = 0; k < classes; k++) greatest = math::max(greatest, margins[k * stride]);
        for (u64 k = 0; k < classes; k++) total += math::exp(margins[k * stride] - greatest);
    }

    __device__ float of(u64 k) const { return math::exp(margins[k * stride] - greatest) / total; }
};

// Each kernel for an objective has these parameters. Arrays have a run of rows for each output.
#define GRADIENTS(name) \
    KERNEL name(const float* margins, const float* labels, const float* weights, float2 constants, u64 rows, u64 outputs, float2* pairs)

// The first constant is the least Hessian.
GRADIENTS(softmax_gradients) {
    u64 row = thread_index();
    if (row >= rows) return;
    Softmax softmax(margins + row, rows, outputs);
    float weight = weights ? weights[row] : 1.0f;
    for (u64 k = 0; k < outputs; k++) {
        float p = softmax.of(k);
        float hessian = math::max(2.0f * p * (1.0f - p), constants.x);
        float gradient = p - (labels[row] == (float)k ? 1.0f : 0.0f);
        // As `shorten` in objective/softmax.rs.
        gradient = __uint_as_float(__float_as_uint(gradient) & ~7u);
        hessian = __uint_as_float(__float_as_uint(hessian) & ~7u);
        pairs[k * rows + row] = make_float2(gradient * weight, hessian * weight);
    }
}

// The body of a kernel for a printed formula, which takes one output at a time.
#define FROM_FORMULA(formula) { \
    u64 row = thread_index(); \
    if (row >= rows) return; \
    float inputs[5] = {margins[row], labels[row], weights ? weights[row] : 1.0f, constants.x, constants.y}, results[2]; \
    formula(inputs, results); \
    pairs[row] = make_float2(results[0], results[1]); \
}

// The next three kernels are the passes of `make_summable`. Each adds to two zeroed results.

KERNEL greatest_magnitudes(const float2* pairs, u64 rows, u64* results) {
    u32 greatest[2] = {0, 0};
    for (u64 row = thread_index(); row < rows; row += thread_count()) {
        greatest[0] = max(greatest[0], __float_as_uint(pairs[row].x) & 0x7FFFFFFF);
        greatest[1] = max(greatest[1], __float_as_uint(pairs[row].y) & 0x7FFFFFFF);
    }
    for (u32 k = 0; k < 2; k++) {
        for (u32 gap = WARP / 2; gap > 0; gap /= 2) greatest[k] = max(greatest[k], __shfl_xor_sync(WHOLE_WARP, greatest[k], gap));
        if (threadIdx.x % WARP == 0) atomicMax(&results[k], (u64)greatest[k]);
    }
}

__device__ inline void add_to_results(u64 first, u64 second, u64* results) {
    first = warp_sum(first), second = warp_sum(second);
    if (threadIdx.x % WARP == 0) atomicAdd(&results[0], first), atomicAdd(&results[1], second);
}

KERNEL total_magnitudes(const float2* pairs, u64 rows, float2 scales, u64* results) {
    u64 totals[2] = {0, 0};
    for (u64 row = thread_index(); row < rows; row += thread_count()) {
        totals[0] += (u64)ceilf(fabsf(pairs[row].x) * scales.x);
        totals[1] += (u64)ceilf(fabsf(pairs[row].y) * scales.y);
    }
    add_to_results(totals[0], totals[1], results);
}

__device__ inline float round_off(float x, float shift, float floor) {
    float size = fabsf(x) < shift ? fabsf(x) + shift - shift : fabsf(x);
    return x > 0.0f ? fmaxf(size, floor) : copysignf(size, x);
}

KERNEL round_pairs(float2* pairs, u64 rows, float2 shifts, float2 floors) {
    u64 row = thread_index();
    if (row < rows) pairs[row] = make_float2(round_off(pairs[row].x, shifts.x, floors.x), round_off(pairs[row].y, shifts.y, floors.y));
}

// A rounded number as a count of quanta.
__device__ inline i64 in_quanta(float x, double per_quantum) { return (i64)((double)x * per_quantum); }
