// Reading users' arrays.

struct RawArray {
    const char* data;
    u64 rows, columns;
    i64 row_stride, column_stride;
    u64 type;
    // The numbers that mean missing, or NaN.
    float blanks[2];
};

template <typename T>
__device__ inline T load_as(const RawArray& array, u64 row, u64 column) {
    const char* at = array.data + (i64)row * array.row_stride + (i64)column * array.column_stride;
    if (array.type == 0) return (T) * (const float*)at;
    switch (array.type) {  // in the order of `TYPES`
        case 1: return (T) * (const double*)at;
        case 2: {
            float value;
            asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(*(const u16*)at));
            return (T)value;
        }
        case 3: return (T)(*(const u8*)at != 0);
        case 4: return (T) * (const signed char*)at;
        case 5: return (T) * (const short*)at;
        case 6: return (T) * (const int*)at;
        case 7: return (T) * (const i64*)at;
        case 8: return (T) * (const u8*)at;
        case 9: return (T) * (const u16*)at;
        case 10: return (T) * (const u32*)at;
        default: return (T) * (const u64*)at;
    }
}

// A value as a model sees it: NaN if it is missing.
__device__ inline float load(const RawArray& array, u64 row, u64 column) {
    float value = load_as<float>(array, row, column);
    return value == array.blanks[0] || value == array.blanks[1] ? not_a_number() : value;
}

template <typename T>
__device__ inline void pack(const RawArray& array, T* out) {
    u64 at = thread_index();
    if (at >= array.rows * array.columns) return;
    T value = load_as<T>(array, at / array.columns, at % array.columns);
    out[at] = (float)value == array.blanks[0] ? (T)not_a_number() : value;
}

// Row-major copies.
KERNEL pack_f32(RawArray array, float* out) { pack(array, out); }
KERNEL pack_f64(RawArray array, double* out) { pack(array, out); }
