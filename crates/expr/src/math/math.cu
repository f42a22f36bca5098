// The twins of the `f32` functions here, operation for operation, so that a GPU gives the CPU's bits.

namespace math {

__device__ inline float min(float a, float b) { return b < a ? b : a; }

__device__ inline float max(float a, float b) { return b > a ? b : a; }

constexpr float LN_2_HIGH = 0.6931471824645996f;
constexpr float LN_2_LOW = -1.9046542121259336e-9f;

// Gives exp(r) - 1, where x = n ln 2 + r, and puts n + offset in the low bits of `field`.
__device__ inline float growth(float x, float offset, unsigned& field) {
    float shift = (float)(3 << 22) + offset;
    float rounded = fmaf(x, 1.4426950408889634f, shift);
    float n = rounded - shift;
    float r = fmaf(n, -LN_2_LOW, fmaf(n, -LN_2_HIGH, x));
    field = __float_as_uint(rounded);
    float series = 0.0013926204f;
    series = fmaf(series, r, 0.008363195f);
    series = fmaf(series, r, 0.041666556f);
    series = fmaf(series, r, 0.16666576f);
    series = fmaf(series, r, 0.5f);
    return fmaf(r * r, series, r);
}

__device__ inline float with_exponent_field(unsigned field) { return __uint_as_float(field << 23); }

__device__ inline float exp(float x) {
    unsigned fields;
    float excess = growth(min(max(x, -105.0f), 89.0f), 254.0f, fields);
    float first = with_exponent_field(fields >> 1);
    return fmaf(excess, first, first) * with_exponent_field(fields - (fields >> 1));
}

__device__ inline float sigmoid(float x) {
    unsigned field;
    float excess = growth(min(max(-x, -40.0f), 89.0f), 127.0f, field);
    return 1.0f / fmaf(excess + 1.0f, with_exponent_field(field), 1.0f);
}

__device__ inline float tanh(float x) {
    unsigned field;
    float excess = growth(min(fabsf(x + x), 40.0f), 127.0f, field);
    float power = with_exponent_field(field);
    excess = fmaf(excess, power, power - 1.0f);
    return copysignf(excess / (excess + 2.0f), x);
}

__device__ inline float ln(float x) {
    const float infinity = __uint_as_float(0x7F800000u), lift = (float)(1 << 23);
    const unsigned one = __float_as_uint(1.0f), root = __float_as_uint(0.7071067811865476f);
    bool is_tiny = x < with_exponent_field(1);
    unsigned normal = __float_as_uint(is_tiny ? x * lift : x);
    unsigned field = (normal + (one - root)) >> 23;
    float f = __uint_as_float(normal - (field << 23) + one) - 1.0f;
    float n = (float)field - (is_tiny ? 150.0f : 127.0f);
    float s = f / (2.0f + f);
    float z = s * s;
    float series = 0.29580045f;
    series = fmaf(series, z, 0.39988777f);
    series = fmaf(series, z, 0.66666687f);
    float result = fmaf(n, LN_2_HIGH, f + fmaf(-s, fmaf(-z, series, f), n * LN_2_LOW));
    float at_edge = x == 0.0f ? -infinity : __uint_as_float(0x7FC00000u);
    return x > 0.0f ? (x == infinity ? x : result) : at_edge;
}

__device__ inline float ln_1p(float x) {
    float sum = 1.0f + x;
    float lost = (x - (sum - 1.0f)) / sum;
    return copysignf(ln(sum) + (lost != lost ? 0.0f : lost), x);
}

}  // namespace math
