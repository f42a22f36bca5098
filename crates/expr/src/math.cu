// The twins of `math.rs`, operation for operation, so that a GPU gives the CPU's bits.

namespace math {

__device__ inline float power_of_two(int n) { return __int_as_float((unsigned)(n + 127) << 23); }

__device__ inline float max(float a, float b) { return b > a ? b : a; }

constexpr float LN_2_HIGH = 355.0f / 512.0f;
constexpr float LN_2_LOW = (float)(0.693147180559945309417232121458176568 - 355.0 / 512.0);
constexpr float ROUNDER = (float)(3 << 22);

__device__ inline float exp(float x) {
    x = x < -105.0f ? -105.0f : x > 89.0f ? 89.0f : x;
    float rounded = x * 1.44269504088896340735992468100189214f + ROUNDER;
    float n = rounded - ROUNDER;
    float r = x - n * LN_2_HIGH - n * LN_2_LOW;
    float square = r * r;
    float high = (1.0f / 24.0f + r * (1.0f / 120.0f)) + square * (1.0f / 720.0f + r * (1.0f / 5040.0f));
    float series = 1.0f + (r + square * ((0.5f + r * (1.0f / 6.0f)) + square * high));
    int whole = (int)(__float_as_uint(rounded) - __float_as_uint(ROUNDER));
    return series * power_of_two(whole >> 1) * power_of_two(whole - (whole >> 1));
}

__device__ inline float ln(float x) {
    const float infinity = __int_as_float(0x7F800000);
    bool is_tiny = x < power_of_two(-126);
    unsigned normal = __float_as_uint(is_tiny ? x * power_of_two(23) : x);
    int whole = (int)(normal - __float_as_uint(0.707106781186547524400844362104849039f)) >> 23;
    float f = __uint_as_float(normal - ((unsigned)whole << 23)) - 1.0f;
    float n = (float)(whole - (is_tiny ? 23 : 0));
    float s = f / (2.0f + f);
    float z = s * s;
    float series = z * (2.0f / 3.0f + z * (2.0f / 5.0f + z * (2.0f / 7.0f + z * (2.0f / 9.0f))));
    float half_square = 0.5f * f * f;
    float result = s * (half_square + series) + n * LN_2_LOW - half_square + f + n * LN_2_HIGH;
    result = x > 0.0f && x < infinity ? result : x == 0.0f ? -infinity : x;
    return x < 0.0f ? __int_as_float(0x7FC00000) : result;
}

__device__ inline float ln_1p(float x) {
    float sum = 1.0f + x;
    float lost = (x - (sum - 1.0f)) / sum;
    return ln(sum) + (lost != lost ? 0.0f : lost);
}

__device__ inline float tanh(float x) {
    float z = x * x;
    float high = 17.0f / 315.0f - z * (62.0f / 2835.0f - z * (1382.0f / 155925.0f));
    float series = x - x * z * (1.0f / 3.0f - z * (2.0f / 15.0f - z * high));
    float decay = exp(-2.0f * (10.0f < fabsf(x) ? 10.0f : fabsf(x)));
    return z < 0.125f ? series : copysignf((1.0f - decay) / (1.0f + decay), x);
}

__device__ inline float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

}  // namespace math
