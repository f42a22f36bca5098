// Binned tables, and making them from arrays.

// Where a column's bins and its histogram cells are. Bin `b` has cell `cell + b * step`.
struct Place {
    u32 cell, step, height;
    // Its slab times WARP plus its lane, or NONE if it is listed.
    u32 byte;
};

struct RawBins {
    u64 rows;
    // For each slab, WARP bytes for each row.
    u8* bytes;
    // Row `r` lists `cells[starts[r]..starts[r + 1]]`. A column that it does not list is in bin 0.
    u64* starts;
    u32* cells;
};

__device__ inline u8* byte_of(const RawBins& bins, u32 byte, u64 row) {
    return bins.bytes + (byte / WARP * bins.rows + row) * WARP + byte % WARP;
}

__device__ inline u32 bin_of(const RawBins& bins, const Place& place, u64 row) {
    if (place.byte != NONE) return *byte_of(bins, place.byte, row);
    for (u64 at = bins.starts[row]; at < bins.starts[row + 1]; at++) {
        // Steps are powers of two.
        u32 offset = bins.cells[at] - place.cell;
        if (offset < place.height * place.step && (offset & (place.step - 1)) == 0) return offset / place.step;
    }
    return 0;
}

KERNEL put_column(RawBins bins, Place place, const u8* column) {
    if (thread_index() < bins.rows) *byte_of(bins, place.byte, thread_index()) = column[thread_index()];
}

// Writes a column's bins, each `width` bytes wide.
KERNEL take_column(RawBins bins, Place place, u64 width, u8* column) {
    u64 row = thread_index();
    if (row >= bins.rows) return;
    u32 bin = bin_of(bins, place, row);
    for (u32 byte = 0; byte < width; byte++) column[row * width + byte] = bin >> 8 * byte;
}

constexpr u32 LEVELS = 32;

struct Survey {
    // Values in rows that have weight, by the leading zeros of the row's 31-bit priority.
    u32 by_level[LEVELS];
    u32 weightless;
    u32 distinct;
    // One more than the greatest value as a code: in any row, and in those that have weight.
    u32 codes, weighty_codes;
};

// As `CutRules::priorities`, which `priorities` holds if rows have weights.
__device__ inline u32 priority_of(const u32* priorities, u64 stream, u64 row) {
    return priorities ? priorities[row] : random_at(stream, row + 1) >> 33;
}

// Adds to a set of sort keys, unless it has more than `room`. Returns whether the key is there.
__device__ inline bool insert(u32* slots, u64 size, u32* count, u64 room, u32 key) {
    for (u64 slot = key * 0x9E3779B97F4A7C15ull >> 32;; slot++) {
        u32* at = slots + (slot & (size - 1));
        u32 found = *at;
        if (found == key) return true;
        if (*(volatile u32*)count > room) return false;
        if (found == 0) found = atomicCAS(at, 0, key);
        if (found == 0) atomicAdd(count, 1);
        if (found == 0 || found == key) return true;
    }
}

// A block takes WARP columns, one for each lane, and every `gridDim.y`th run of rows.
#define FOR_EACH_ROW(row, array) \
    for (u64 row = (blockIdx.y * blockDim.x + threadIdx.x) / WARP; row < array.rows; row += gridDim.y * blockDim.x / WARP)

KERNEL survey(RawArray array, const u32* priorities, u64 stream, u64 max_bin, u64 set_size, u32* sets, Survey* surveys) {
    __shared__ u32 counts[LEVELS + 1][WARP];
    u32 lane = threadIdx.x % WARP;
    u64 column = (u64)blockIdx.x * WARP + lane;
    for (u32 level = threadIdx.x / WARP; level <= LEVELS; level += blockDim.x / WARP) counts[level][lane] = 0;
    __syncthreads();
    if (column < array.columns) {
        Survey& survey = surveys[column];
        u32 codes = 0, weighty_codes = 0;
        bool has_room = true;
        FOR_EACH_ROW(row, array) {
            float value = load(array, row, column);
            if (isnan(value)) continue;
            u32 priority = priority_of(priorities, stream, row), code = (u32)fminf(fmaxf(value, 0.0f), 1e9f) + 1;
            atomicAdd(&counts[priority == NONE ? LEVELS : __clz(priority) - 1][lane], 1);
            codes = max(codes, code);
            if (priority == NONE) continue;
            weighty_codes = max(weighty_codes, code);
            has_room = has_room && insert(sets + column * set_size, set_size, &survey.distinct, max_bin, sort_key(value));
        }
        if (codes > survey.codes) atomicMax(&survey.codes, codes);
        if (weighty_codes > survey.weighty_codes) atomicMax(&survey.weighty_codes, weighty_codes);
    }
    __syncthreads();
    for (u32 level = threadIdx.x / WARP; level <= LEVELS; level += blockDim.x / WARP) {
        if (counts[level][lane] == 0) continue;
        atomicAdd(level < LEVELS ? &surveys[column].by_level[level] : &surveys[column].weightless, counts[level][lane]);
    }
}

// Appends the values whose priority is below their column's limit, as a sort key above the row.
KERNEL draw_sample(RawArray array, const u32* priorities, u64 stream, const u32* limits, u64* ends, u64* sample) {
    u64 column = (u64)blockIdx.x * WARP + threadIdx.x % WARP;
    if (column >= array.columns) return;
    u32 limit = limits[column];
    FOR_EACH_ROW(row, array) {
        if (priority_of(priorities, stream, row) >= limit) continue;
        float value = load(array, row, column);
        if (!isnan(value)) sample[atomicAdd(&ends[column], 1)] = (u64)sort_key(value) << 32 | row;
    }
}

struct Encoding {
    Place place;
    // The column's cuts but for its first, in `cuts`. NONE of them means that it holds codes.
    u64 first_cut;
    u32 cuts, has_missing;
    // Its position among the listed columns.
    u64 listed;
};

// Every row lists every one of the `listed` columns.
KERNEL encode(RawArray array, const Encoding* encodings, const float* cuts, u64 listed, RawBins bins) {
    u64 column = (u64)blockIdx.x * WARP + threadIdx.x % WARP;
    if (column >= array.columns) return;
    Encoding encoding = encodings[column];
    cuts += encoding.first_cut;
    FOR_EACH_ROW(row, array) {
        float value = load(array, row, column);
        u32 bin = 0;
        if (encoding.cuts == NONE) {
            bin = (u32)value;
        } else {
            for (u32 left = encoding.cuts; left > 0; left /= 2) {
                if (cuts[bin + left / 2] <= value) bin += (left + 1) / 2;
            }
        }
        bin = isnan(value) ? 0 : bin + encoding.has_missing;
        if (encoding.place.byte != NONE) {
            *byte_of(bins, encoding.place.byte, row) = bin;
        } else {
            bins.cells[row * listed + encoding.listed] = encoding.place.cell + bin * encoding.place.step;
            if (encoding.listed == 0) bins.starts[row + 1] = (row + 1) * listed;
        }
    }
}
