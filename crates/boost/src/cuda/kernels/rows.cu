// Which rows are in which node. A node's rows are a span of one array, in no particular order.

constexpr u32 ROWS_PER_THREAD = 8;

// A split in terms of bins.
struct Route {
    Place place;
    // The first bin that goes right, if `first_word` is NONE. Else there is a bit for each bin.
    u32 first_right, first_word;
    // Whether bin 0 goes right.
    u32 first_goes_right;
    // The left child, which the right follows; 0 for a leaf.
    u32 left;
    float value;
};

__device__ inline bool goes_right(const RawBins& bins, const Route& route, const u32* words, u64 row) {
    u32 bin = bin_of(bins, route.place, row);
    if (route.first_word != NONE) return words[route.first_word + bin / 32] >> bin % 32 & 1;
    return bin == 0 ? route.first_goes_right : bin >= route.first_right;
}

// Gives each thread of a block a place for each of its marked items, counting on from `*count`.
// Items are numbered across a warp first, so that neighbouring rows stay together.
__device__ inline void reserve(const bool (&is_marked)[ROWS_PER_THREAD], u32* count, u32 (&places)[ROWS_PER_THREAD]) {
    __shared__ u32 starts[WARP];
    u32 lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, total = 0;
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
        u32 marks = __ballot_sync(WHOLE_WARP, is_marked[k]);
        places[k] = total + __popc(marks & ((1u << lane) - 1));
        total += __popc(marks);
    }
    __syncthreads();
    if (lane == 0) starts[warp] = total;
    __syncthreads();
    if (threadIdx.x == 0) {
        u32 all = 0;
        for (u32 k = 0; k < blockDim.x / WARP; k++) all += starts[k];
        u32 next = atomicAdd(count, all);
        for (u32 k = 0; k < blockDim.x / WARP; k++) {
            u32 theirs = starts[k];
            starts[k] = next;
            next += theirs;
        }
    }
    __syncthreads();
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) places[k] += starts[warp];
}

// The position of a thread's `k`th item among those of block number `block`.
__device__ inline u64 item(u64 block, u32 k) {
    return (block * blockDim.x + threadIdx.x / WARP * WARP) * ROWS_PER_THREAD + k * WARP + threadIdx.x % WARP;
}

// Lists the sampled rows. `ordinals` has each row's place among those that have weight, or NONE; it is
// null if all have. The zeroed results get their two sums, in quanta, and their number.
KERNEL list_root(const float2* pairs, u64 rows, const u32* ordinals, u64 stream, u64 limit, u64 takes_all, double2 per_quantum, u32* listed, u64* results) {
    bool is_taken[ROWS_PER_THREAD];
    u32 places[ROWS_PER_THREAD];
    i64 sums[2] = {0, 0};
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
        u64 row = item(blockIdx.x, k);
        u32 ordinal = row >= rows ? NONE : ordinals ? ordinals[row] : row;
        is_taken[k] = takes_all ? row < rows : ordinal != NONE && random_at(stream, ordinal) < limit;
        if (!is_taken[k]) continue;
        sums[0] += in_quanta(pairs[row].x, per_quantum.x);
        sums[1] += in_quanta(pairs[row].y, per_quantum.y);
    }
    add_to_results(sums[0], sums[1], results);
    reserve(is_taken, (u32*)&results[2], places);
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
        if (is_taken[k]) listed[places[k]] = item(blockIdx.x, k);
    }
}

// The last of `count` tasks whose first block is not after this one.
template <typename Task>
__device__ inline u32 task_of(const Task* tasks, u32 count, u32 block) {
    u32 low = 0, high = count;
    while (high - low > 1) {
        u32 middle = (low + high) / 2;
        if (tasks[middle].first_block <= block) low = middle; else high = middle;
    }
    return low;
}

struct Division {
    const u32* from;
    u32* to;
    u32 rows, first_block;
    Route route;
    // Zero at first; then how many went each way.
    u32 counts[2];
    u32 padding;
};

// Left rows fill `to` from the front, and right rows from the back.
KERNEL partition(RawBins bins, Division* divisions, u64 count, const u32* words) {
    Division& division = divisions[task_of(divisions, count, blockIdx.x)];
    const Route route = division.route;
    bool sides[2][ROWS_PER_THREAD];
    u32 rows[ROWS_PER_THREAD], places[ROWS_PER_THREAD];
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
        u64 at = item(blockIdx.x - division.first_block, k);
        rows[k] = at < division.rows ? division.from[at] : NONE;
    }
    for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
        sides[1][k] = rows[k] != NONE && goes_right(bins, route, words, rows[k]);
        sides[0][k] = rows[k] != NONE && !sides[1][k];
    }
#pragma unroll
    for (u32 side = 0; side < 2; side++) {
        reserve(sides[side], &division.counts[side], places);
        for (u32 k = 0; k < ROWS_PER_THREAD; k++) {
            if (sides[side][k]) division.to[side == 0 ? places[k] : division.rows - 1 - places[k]] = rows[k];
        }
    }
}

KERNEL add_tree(RawBins bins, const Route* nodes, const u32* words, float* margins) {
    u64 row = thread_index();
    if (row >= bins.rows) return;
    u32 at = 0;
    while (nodes[at].left != 0) at = nodes[at].left + goes_right(bins, nodes[at], words, row);
    margins[row] += nodes[at].value;
}
