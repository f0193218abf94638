// Correct kernels that lean on C++ rather than on the GPU.
#include <cassert>
#include <cstdio>

__global__ void median_of_nine(const int* x, int* out) {
    int window[9], t = blockIdx.x * blockDim.x + threadIdx.x;
#pragma unroll 1
    for (int i = 0; i < 9; i++) {
        int v = x[t * 9 + i], j = i;
        while (j > 0 && window[j - 1] > v) { window[j] = window[j - 1]; j--; }
        window[j] = v;
    }
    out[t] = window[4];
}

struct Range { float low, high; int count; };
__device__ __noinline__ Range widen(Range r, const float* value) {
    return {fminf(r.low, *value), fmaxf(r.high, *value), r.count + 1};
}
// The same function reads global, shared and local memory through one generic pointer.
__global__ void struct_through_calls(const float* x, float* out) {
    __shared__ float doubled[64];
    int t = threadIdx.x;
    float negated = -x[t];
    doubled[t] = 2 * x[t];
    __syncthreads();
    Range r = widen(widen(widen({0, 0, 0}, x + t), doubled + 63 - t), &negated);
    out[t] = (r.high - r.low) * r.count;
}

__device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__global__ void recursion(const int* x, int* out) { out[threadIdx.x] = fibonacci(x[threadIdx.x]); }

__device__ __noinline__ int twice(int v) { return 2 * v; }
__device__ __noinline__ int square(int v) { return v * v; }
__device__ int (*operations[])(int) = {twice, square};
__global__ void function_pointers(const int* x, int* out) {
    out[threadIdx.x] = operations[x[threadIdx.x] & 1](x[threadIdx.x]);
}

__device__ int primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
__constant__ short offsets[2][2] = {{-1, 2}, {-3, 4}};
__global__ void calculator(const int* program, int steps, int* out) {
    int acc = threadIdx.x;
    for (int pc = 0; pc < steps; pc++) {
        switch (program[pc * blockDim.x + threadIdx.x]) {
            case 0: acc += primes[acc & 7]; break;
            case 1: acc *= 3;  // falls through
            case 2: acc -= 5; break;
            case 3: acc ^= 0x55; break;
            case 4: continue;
            case 5: acc += offsets[acc & 1][pc & 1]; break;
            case 6: acc >>= 1; break;
            case 7: acc = -acc; break;
            case 8: goto done;
            default: acc = 1;
        }
        acc++;
    }
done:
    out[threadIdx.x] = acc;
}

__global__ void collatz(int* steps, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, count = 0;
    assert(n > 0);
    if (i >= n) return;
    for (unsigned long long v = i + 1; v != 1; count++) v = v % 2 ? 3 * v + 1 : v / 2;
    steps[i] = count;
}

__global__ void say_hello(const float* x) {
    if (threadIdx.x < 2)
        printf("%s %d.%u: %6.2f %e %#x %lld %c%%\n", "thread", blockIdx.x, threadIdx.x, x[threadIdx.x], x[2], 255, -1LL << 40, 'k');
}
