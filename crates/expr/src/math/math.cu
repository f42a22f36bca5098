// The twins of the `f32` functions here, operation for operation, so that a GPU gives the CPU's bits.

namespace math {

__device__ inline float min(float a, float b) { return b < a ? b : a; }

__device__ inline float max(float a, float b) { return b > a ? b : a; }

constexpr float LN_2_HIGH = 0.6931471824645996f;
constexpr float LN_2_LOW = -1.9046542121259336e-9f;

__device__ inline float infinity() { return __uint_as_float(0x7F800000u); }

__device__ inline float invalid() { return __uint_as_float(0x7FC00000u); }

// Writes x as n ln 2 + r. Gives r, and puts n + offset in the low bits of `field`.
__device__ inline float reduce(float x, float offset, unsigned& field) {
    float shift = (float)(3 << 22) + offset;
    float rounded = fmaf(x, 1.4426950408889634f, shift);
    float n = rounded - shift;
    field = __float_as_uint(rounded);
    return fmaf(n, -LN_2_LOW, fmaf(n, -LN_2_HIGH, x));
}

// exp(r) - 1, for an r from `reduce`.
__device__ inline float growth(float r) {
    float series = 0.0013926204f;
    series = fmaf(series, r, 0.008363195f);
    series = fmaf(series, r, 0.041666556f);
    series = fmaf(series, r, 0.16666576f);
    series = fmaf(series, r, 0.5f);
    return fmaf(r * r, series, r);
}

__device__ inline float growth(float x, float offset, unsigned& field) { return growth(reduce(x, offset, field)); }

__device__ inline float with_exponent_field(unsigned field) { return __uint_as_float(field << 23); }

__device__ inline float exp_corrected(float x, float correction) {
    unsigned fields;
    float bounded = min(max(x, -105.0f), 89.0f);
    float excess = growth(reduce(bounded, 254.0f, fields) + (bounded == x ? correction : 0.0f));
    float first = with_exponent_field(fields >> 1);
    return fmaf(excess, first, first) * with_exponent_field(fields - (fields >> 1));
}

__device__ inline float exp(float x) { return exp_corrected(x, 0.0f); }

__device__ inline float exp_m1(float x) {
    unsigned field;
    float excess = growth(min(max(x, -40.0f), 89.0f), 126.0f, field);
    float half = with_exponent_field(field), result = fmaf(excess, half, half - 0.5f);
    return fabsf(x) < 1e-20f ? x : result + result;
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

// Writes a positive x as 2^n (1 + f), and gives f.
__device__ inline float fraction(float x, float& n) {
    const unsigned one = __float_as_uint(1.0f), root = __float_as_uint(0.7071067811865476f);
    bool is_tiny = x < with_exponent_field(1);
    unsigned normal = __float_as_uint(is_tiny ? x * (float)(1 << 23) : x);
    unsigned field = (normal + (one - root)) >> 23;
    n = (float)field - (is_tiny ? 150.0f : 127.0f);
    return __uint_as_float(normal - (field << 23) + one) - 1.0f;
}

__device__ inline float with_edges(float x, float logarithm) {
    return x > 0.0f ? (x == infinity() ? x : logarithm) : x == 0.0f ? -infinity() : invalid();
}

__device__ inline float bend(float f, float term) {
    float s = f / (2.0f + f), z = s * s;
    float series = fmaf(fmaf(0.29580045f, z, 0.39988777f), z, 0.66666687f);
    return fmaf(-s, fmaf(-z, series, f), term);
}

__device__ inline float ln(float x) {
    float n, f = fraction(x, n);
    return with_edges(x, fmaf(n, LN_2_HIGH, f + bend(f, n * LN_2_LOW)));
}

__device__ inline float log2(float x) {
    float n, f = fraction(x, n);
    return with_edges(x, fmaf(bend(f, f), 1.4426950408889634f, n));
}

__device__ inline float log10(float x) {
    float n, f = fraction(x, n);
    return with_edges(x, fmaf(n, 0.3010299956639812f, fmaf(bend(f, f), 0.4342944819032518f, n * -1.4320988897559699e-08f)));
}

__device__ inline float ln_1p(float x) {
    float sum = 1.0f + x;
    float lost = (x - (sum - 1.0f)) / sum;
    return copysignf(ln(sum) + (lost != lost ? 0.0f : lost), x);
}

// A number, and what rounding it lost.
struct Wide { float value, lost; };

__device__ inline Wide product(Wide a, Wide b) {
    return {a.value * b.value, fmaf(a.lost, b.value, fmaf(a.value, b.lost, fmaf(a.value, b.value, -(a.value * b.value))))};
}

__device__ inline Wide sum(Wide a, Wide b) {
    return {a.value + b.value, (a.value - (a.value + b.value)) + b.value + (a.lost + b.lost)};
}

__device__ inline Wide ln_in_two_parts(float x) {
    float n, f = fraction(x, n), divisor = 2.0f + f, inverse = 1.0f / divisor, ratio = f * inverse;
    Wide s = {ratio, fmaf(-ratio, f - (divisor - 2.0f), fmaf(-ratio, divisor, f)) * inverse};
    Wide square = product(s, s);
    float rest = square.value * fmaf(fmaf(0.23048232f, square.value, 0.28562236f), square.value, 0.40000015f);
    Wide series = sum({0.6666666666666666f, -1.9868215517249155e-8f}, {rest, -0.0f});
    return sum(product({n, 0.0f}, {LN_2_HIGH, LN_2_LOW}), product(s, sum({2.0f, -0.0f}, product(square, series))));
}

__device__ inline float pow(float x, float y) {
    float size = fabsf(x);
    Wide logarithm = ln_in_two_parts(size);
    Wide exponent = product({with_edges(size, logarithm.value), logarithm.lost}, {y, 0.0f});
    float power = exp_corrected(exponent.value, exponent.lost), half = y * 0.5f;
    if (y == 0.0f || (size == 1.0f && y == y) || x == 1.0f) power = 1.0f;
    bool is_whole = truncf(y) == y;
    if (is_whole && truncf(half) != half) power = copysignf(power, x);
    return x < 0.0f && size < infinity() && !is_whole ? invalid() : power;
}

// A polynomial with an even number of terms, lowest first, as two chains.
template <int N> __device__ inline float polynomial(const float (&terms)[N], float x) {
    float odd = terms[N - 1], even = terms[N - 2];
    for (int k = N - 4; k >= 0; k -= 2) odd = fmaf(odd, x * x, terms[k + 1]), even = fmaf(even, x * x, terms[k]);
    return fmaf(odd, x, even);
}

__device__ inline float erf(float x) {
    const float terms[] = {-0.12837921f, -0.6366164f, -0.102815464f, 0.019325253f,
                           -0.00021112151f, -0.0012476029f, 0.0003794758f, -4.0496143e-05f};
    unsigned field;
    float size = min(fabsf(x), 4.0f), excess = growth(fmaf(size, polynomial(terms, size), -size), 127.0f, field);
    float power = with_exponent_field(field);
    return copysignf(fmaf(excess, power, power - 1.0f), x);
}

__device__ inline float erfc(float x) {
    const float terms[] = {-0.9784173f, 0.58251286f, -0.047142528f, -0.19723208f, 0.05052084f,
                           0.1059851f, -0.017816892f, -0.07076182f, -0.0022132879f, 0.03294748f};
    float size = min(fabsf(x), 28.0f), rest = 2.0f / (size + 2.0f);
    float decay = exp_corrected(-size * size, fmaf(-size, size, size * size));
    float tail = decay * (rest * fmaf(1.0f - rest, polynomial(terms, 0.5f - rest), 1.0f));
    return x < 0.0f ? 2.0f - tail : tail;
}

}  // namespace math
