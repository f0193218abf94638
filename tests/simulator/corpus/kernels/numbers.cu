// Correct kernels that compute. Each writes one row of results for each expression.
#include <cstdint>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

template <typename T, typename... Values>
__device__ void write_rows(T* out, Values... values) {
    int row = 0;
    ((out[row++ * blockDim.x + threadIdx.x] = values), ...);
}

__global__ void half_arithmetic(const __half* x, const __half* y, __half* out) {
    __half a = x[threadIdx.x], b = y[threadIdx.x];
    write_rows(out, a + b, a - b, a * b, a / b, __hfma(a, b, a), __hneg(a), __habs(a), __hmax(a, b), __hmin(a, b),
               a < b ? a : __float2half(1.0f), hsqrt(__habs(a)), hexp(a), hlog(__habs(b)), hfloor(a), __hadd_sat(a, b));
}

__global__ void half2_arithmetic(const __half2* x, const __half2* y, __half2* out) {
    __half2 a = x[threadIdx.x], b = y[threadIdx.x];
    float2 wide = __half22float2(a);
    write_rows(out, __hadd2(a, b), __hmul2(a, b), __hfma2(a, b, a), __hmax2(a, b), __hgt2(a, b), __lowhigh2highlow(a),
               __hfma2_relu(a, b, b), __floats2half2_rn(wide.x * 3, wide.y * 3), __hneg2(a), h2exp(a),
               __shfl_xor_sync(~0u, a, 1));
}

__global__ void bfloat_arithmetic(const __nv_bfloat162* x, const __nv_bfloat162* y, __nv_bfloat162* out) {
    __nv_bfloat162 a = x[threadIdx.x], b = y[threadIdx.x];
    write_rows(out, a + b, a - b, a * b, __hfma2(a, b, a), __hmin2(a, b), __habs2(a),
               __halves2bfloat162(a.x + b.x, a.y + b.y), __halves2bfloat162(a.x / b.x, a.y / b.y),
               __floats2bfloat162_rn(__low2float(a) * 1.7f, __high2float(a) * 1.7f));
}

__global__ void float_math(const float* x, float* out) {
    float v = x[threadIdx.x], p = fabsf(v) + 0.1f;
    write_rows(out, expf(v), exp2f(v), expm1f(v), logf(p), log2f(p), log10f(p), log1pf(p), sqrtf(p), rsqrtf(p), cbrtf(v),
               sinf(v), cosf(v * 1e6f), tanf(v), tanhf(v), sinhf(v), atanf(v), atan2f(v, p), asinf(v / 8), powf(p, v),
               erff(v), hypotf(v, p), fmodf(v, p), lgammaf(p), 1.0f / (1.0f + expf(-v)));
}

__global__ void double_math(const double* x, double* out) {
    double v = x[threadIdx.x], p = fabs(v) + 0.1;
    write_rows(out, exp(v), log(p), sqrt(p), rsqrt(p), sin(v), cos(v * 1e12), tanh(v), atan2(v, p), pow(p, v), erf(v),
               v / p, cbrt(v), fmod(v, p), floor(v), fma(v, p, v));
}

__global__ void fast_math(const float* x, float* out) {
    float v = x[threadIdx.x], p = fabsf(v) + 0.1f;
    write_rows(out, __expf(v), __logf(p), __sinf(v), __cosf(v), __powf(p, v), __fdividef(v, p), __frcp_rn(p),
               __saturatef(v), __frsqrt_rn(p));
}

__global__ void rounding(const float* x, float* out, int* whole) {
    float v = x[threadIdx.x];
    write_rows(out, floorf(v), ceilf(v), truncf(v), rintf(v), roundf(v), copysignf(2.0f, v), fminf(v, 1.0f),
               fmaxf(v, 1.0f), __fadd_rd(v, 0.1f), __fmul_ru(v, 0.1f), __half2float(__float2half_rz(v)));
    write_rows(whole, __float2int_rz(v), __float2int_rn(v), __float2int_rd(v), __float2int_ru(v), __float2uint_rz(v),
               isnan(v), isinf(v), v != v || v >= 2.5f);
}

__global__ void bit_tricks(const uint32_t* x, const uint32_t* y, uint32_t* out) {
    uint32_t a = x[threadIdx.x], b = y[threadIdx.x];
    uint64_t both = (uint64_t)a << 32 | b;
    write_rows(out, __popc(a), __clz(a), __ffs(a), __brev(a), __popcll(both), __clzll(both), __ffsll(both),
               __funnelshift_l(b, a, b), __funnelshift_r(b, a, b), __umulhi(a, b), __mulhi(a, b), __umul24(a, b),
               (a >> 7) & 0x1ff, (int)a >> (b & 31), __usad(a, b, 1), __uhadd(a, b), (a & b) ^ (~a | 0xff));
}

__global__ void byte_tricks(const uint32_t* x, const uint32_t* y, uint32_t* out) {
    uint32_t a = x[threadIdx.x], b = y[threadIdx.x];
    write_rows(out, __byte_perm(a, b, 0x0123), __byte_perm(a, b, 0x7250), __vadd4(a, b), __vaddus4(a, b), __vsubus4(a, b),
               __vmaxu4(a, b), __vmins4(a, b), __vabsdiffu4(a, b), __vcmpgtu4(a, b), __vavgu4(a, b), __vadd2(a, b),
               __vsadu4(a, b), __dp4a(a, b, 3u), __dp4a((int)a, (int)b, 3));
}

__global__ void integer_division(const long long* x, const int* y, long long* out) {
    long long a = x[threadIdx.x];
    int b = y[threadIdx.x], low = (int)a;
    write_rows(out, a / b, a % b, low / b, low % b, low / 7, (unsigned)low % 10u, a / 1000003, __mul64hi(a, a),
               (signed char)a, (unsigned short)a, llabs(a), (long long)(double)a, (long long)low * b);
}
