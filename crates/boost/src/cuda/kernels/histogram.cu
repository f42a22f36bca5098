// Building histograms. A cell counts quanta: of gradient in x, and of Hessian in y.

// Columns whose cells are interleaved: lane `l`'s bin `b` is `first_cell + b * lanes + l`.
struct Slab {
    u32 first_cell, lanes, height;
    // Its columns, in `members`.
    u32 first_member, members;
};

struct Build {
    const u32* rows;
    longlong2* histogram;
    u32 count, first_block;
};

KERNEL clear_histograms(const Build* builds, u64 cells) {
    for (u64 cell = (u64)blockIdx.y * blockDim.x + threadIdx.x; cell < cells; cell += gridDim.y * blockDim.x) {
        builds[blockIdx.x].histogram[cell] = make_longlong2(0, 0);
    }
}

// A block adds `span` rows of one slab of bytes, for gradients or for Hessians, in shared memory.
//
// Lane `l`'s cells are all in bank `l`. A thread has a row, and at step `s` adds to the lane whose
// number is its own XOR `s`, so the threads of a warp never meet in a bank. Shared atomics are
// native only for 32 bits, so a cell is two words and carries are passed by hand.
KERNEL __launch_bounds__(512, 3) add_bytes(RawBins bins, const Slab* slabs, u64 slab_count, const Build* builds, u64 count, u64 span, const float2* pairs, double2 per_quantum) {
    extern __shared__ u32 words[];
    u32 is_hessian = blockIdx.x % 2, slab_index = blockIdx.x / 2 % slab_count, block = blockIdx.x / 2 / slab_count;
    const Slab slab = slabs[slab_index];
    const Build build = builds[task_of(builds, count, block)];
    u32 cells = slab.height * WARP, lane = threadIdx.x % WARP;
    u32 *lows = words, *highs = words + 256 * WARP;
    for (u32 cell = threadIdx.x; cell < cells; cell += blockDim.x) lows[cell] = highs[cell] = 0;
    __syncthreads();

    u64 start = (block - build.first_block) * span, end = min(start + span, (u64)build.count);
    for (u64 at = start + threadIdx.x; at < end; at += blockDim.x) {
        u32 row = build.rows[at];
        i64 value = in_quanta(((const float*)pairs)[2 * (u64)row + is_hessian], is_hessian ? per_quantum.y : per_quantum.x);
        const uint4* halves = (const uint4*)byte_of(bins, slab_index * WARP, row);
        uint4 first = halves[lane / 16], second = halves[1 - lane / 16];
        u32 quads[8] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
#pragma unroll
        for (u32 bit = 1; bit <= 2; bit *= 2) {
#pragma unroll
            for (u32 k = 0; k < 8; k++) {
                if (k & bit) continue;
                u32 a = quads[k], b = quads[k | bit];
                quads[k] = lane / 4 & bit ? b : a;
                quads[k | bit] = lane / 4 & bit ? a : b;
            }
        }
        u32 low = (u32)value, high = (u32)(value >> 32);
#pragma unroll
        for (u32 step = 0; step < WARP; step++) {
            u32 cell = __byte_perm(quads[step / 4], 0, 0x4440 | (lane ^ step) % 4) * WARP + (lane ^ step);
            u32 rest = high + (atomicAdd(&lows[cell], low) > ~low);
            if (rest != 0) atomicAdd(&highs[cell], rest);
        }
    }
    __syncthreads();

    u64* out = (u64*)(build.histogram + slab.first_cell) + is_hessian;
    for (u32 cell = threadIdx.x; cell < cells; cell += blockDim.x) {
        u64 sum = (u64)highs[cell] << 32 | lows[cell];
        if (sum != 0 && lane < slab.members) atomicAdd(&out[2 * cell], sum);
    }
}

// Eight threads add each row's listed cells.
KERNEL add_listed(RawBins bins, const Build* builds, u64 count, u64 span, const float2* pairs, double2 per_quantum) {
    const Build build = builds[task_of(builds, count, blockIdx.x)];
    u64 start = (blockIdx.x - build.first_block) * span, end = min(start + span, (u64)build.count);
    for (u64 at = start + (blockIdx.y * blockDim.x + threadIdx.x) / 8; at < end; at += gridDim.y * blockDim.x / 8) {
        u32 row = build.rows[at];
        i64 gradient = in_quanta(pairs[row].x, per_quantum.x), hessian = in_quanta(pairs[row].y, per_quantum.y);
        for (u64 entry = bins.starts[row] + threadIdx.x % 8; entry < bins.starts[(u64)row + 1]; entry += 8) {
            u64* cell = (u64*)(build.histogram + bins.cells[entry]);
            atomicAdd(&cell[0], gradient);
            atomicAdd(&cell[1], hessian);
        }
    }
}
