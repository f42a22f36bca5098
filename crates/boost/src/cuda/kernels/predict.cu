// Prediction: the walk of `predict/walk.rs`, on the same layout.

constexpr u32 MISSING_KEY = 0xFFFFFFFF;
constexpr float NO_CODE = 16777216.0f;

// A column that the model splits on.
struct Used {
    u32 column;
    // If it must hold whole codes below a count, that count. Otherwise NONE.
    u32 codes;
};

// Sets `*is_odd` if a value is not a code that its column may hold.
__device__ inline float load_used(const RawArray& array, u64 row, Used used, u32* is_odd) {
    float value = load(array, row, used.column);
    if (used.codes != NONE && (value < 0.0f || value >= (float)used.codes || value > truncf(value))) *is_odd = 1;
    return value;
}

struct __align__(16) Step {
    u32 feature, bias, threshold, left;
};

struct Set {
    u64 start;
    u32 bits, listed;
};

struct Root {
    u32 step, depth;
    u64 output;
};

struct RawWalker {
    const Step* steps;
    const float* leaves;
    // Null if no step has a set.
    const Set* sets;
    const u32* words;
    const Root* roots;
    u64 trees, outputs;
};

__device__ inline bool contains(const RawWalker& walker, u32 step, u32 key) {
    Set set = walker.sets[step];
    u32 code = (u32)__uint_as_float(min(key - 0x80000000, __float_as_uint(NO_CODE)));
    if (set.listed > 0) return lists(walker.words + set.start, set.listed, code);
    u32 bit = min(code, set.bits);
    return walker.words[set.start + bit / 32] >> bit % 32 & 1;
}

constexpr u32 WALK_THREADS = 256;
// Trees that a thread walks at once, so that their loads overlap.
constexpr u32 WALKED = 4;

// A block copies the keys of `tile` rows to shared memory. If that leaves threads to spare, they
// take other trees, and the first thread of each row adds all the leaves in order.
KERNEL __launch_bounds__(WALK_THREADS) walk(RawArray array, const Used* used, u64 width, u64 tile, RawWalker walker, float* margins, u32* is_odd) {
    extern __shared__ u32 words[];
    __shared__ float reached[WALKED][WALK_THREADS];
    const u32 rows = tile, columns = width;
    u64 first_row = (u64)blockIdx.x * rows;
    for (u32 at = threadIdx.x; at < rows * columns; at += WALK_THREADS) {
        // Reads follow rows if those are long, and otherwise writes avoid each other's banks.
        u32 row = rows >= WARP ? at % rows : at / columns, column = rows >= WARP ? at / rows : at % columns;
        float value = first_row + row < array.rows ? load_used(array, first_row + row, used[column], is_odd) : 0.0f;
        words[column * rows + row] = isnan(value) ? MISSING_KEY : sort_key(value);
    }
    __syncthreads();

    u32 row = threadIdx.x % rows, team = threadIdx.x / rows, teams = WALK_THREADS / rows;
    bool adds = team == 0 && first_row + row < array.rows;
    float* ours = margins + (first_row + row) * walker.outputs;
    float margin = adds ? ours[0] : 0.0f;
    for (u64 first = 0; first < walker.trees; first += teams * WALKED) {
        u32 at[WALKED], depth = 0;
#pragma unroll
        for (u32 k = 0; k < WALKED; k++) {
            u64 tree = first + k * teams + team;
            at[k] = tree < walker.trees ? walker.roots[tree].step : 0;
            depth = tree < walker.trees ? max(depth, walker.roots[tree].depth) : depth;
        }
        for (u32 level = 0; level < depth; level++) {
#pragma unroll
            for (u32 k = 0; k < WALKED; k++) {
                Step step = walker.steps[at[k]];
                u32 key = words[step.feature * rows + row];
                at[k] = step.left + (key + step.bias >= step.threshold || (walker.sets && contains(walker, at[k], key)));
            }
        }
#pragma unroll
        for (u32 k = 0; k < WALKED; k++) reached[k][threadIdx.x] = walker.leaves[at[k]];
        if (teams > 1) __syncthreads();
        for (u32 k = 0; adds && k < WALKED; k++) {
            for (u32 other = 0; other < teams && first + k * teams + other < walker.trees; other++) {
                u64 output = walker.outputs == 1 ? 0 : walker.roots[first + k * teams + other].output;
                if (output == 0) margin += reached[k][other * rows + row]; else ours[output] += reached[k][other * rows + row];
            }
        }
        if (teams > 1) __syncthreads();
    }
    if (adds) ours[0] = margin;
}

KERNEL fill_rows(const float* values, u64 outputs, u64 count, float* out) {
    if (thread_index() < count) out[thread_index()] = values[thread_index() % outputs];
}

KERNEL sigmoid(float* values, u64 count) {
    if (thread_index() < count) values[thread_index()] = math::sigmoid(values[thread_index()]);
}

KERNEL exponential(float* values, u64 count) {
    if (thread_index() < count) values[thread_index()] = math::exp(values[thread_index()]);
}

KERNEL is_positive(float* values, u64 count) {
    if (thread_index() < count) values[thread_index()] = values[thread_index()] > 0.0f ? 1.0f : 0.0f;
}

KERNEL probabilities(float* values, u64 rows, u64 classes) {
    if (thread_index() >= rows) return;
    float* row = values + thread_index() * classes;
    Softmax softmax(row, 1, classes);
    for (u64 k = 0; k < classes; k++) row[k] = softmax.of(k);
}

KERNEL likeliest(const float* values, u64 rows, u64 classes, float* out) {
    if (thread_index() >= rows) return;
    const float* row = values + thread_index() * classes;
    u64 best = 0;
    for (u64 k = 1; k < classes; k++) best = row[k] > row[best] ? k : best;
    out[thread_index()] = (float)best;
}
