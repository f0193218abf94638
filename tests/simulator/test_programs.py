"""Features of the language, and the limits of a launch."""

import numpy as np
import pytest
import torch

import course_kernels as ck
from course_kernels.simulator import Buffer, Program


def run(device, source, grid, block, size):
    out = torch.zeros(size, dtype=torch.int32, device=device)
    ck.compile(source).k[grid, block](out)
    return out.tolist()


def test_calls_with_structs_pointers_and_barriers(device):
    source = """struct Pair { char small; double large; };
    __device__ __noinline__ Pair twice(Pair p, int* own) {
        *own += 1;
        return {char(2 * p.small), 2 * p.large};
    }
    __device__ __noinline__ int mirror(int* s, int v) {
        s[threadIdx.x] = v;
        __syncthreads();
        return s[blockDim.x - 1 - threadIdx.x];
    }
    __global__ void k(int* out) {
        __shared__ int s[40];
        int t = threadIdx.x, calls = 0;
        Pair p = {char(t), 100.0};
        for (int i = 0; i < t % 2; i++) p = twice(p, &calls);
        twice(p, out + 40 + t);
        out[t] = mirror(s, p.small + p.large + calls);
    }"""
    assert (
        run(device, source, 1, 40, 80)
        == [(t + 100) * (1 + t % 2) + t % 2 for t in range(40)][::-1] + [1] * 40
    )


def test_recursion_function_pointers_and_switch(device):
    source = """__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
    __device__ int negate(int n) { return -n; }
    __device__ int (*table[2])(int) = {fib, negate};
    __global__ void k(int* out) {
        int t = threadIdx.x;
        switch (t) {
            case 0: out[t] = 50; break;
            case 1: atomicAdd(out + t, 51); break;
            case 2: atomicMax(out + t, 52); break;
            case 3: break;
            default: out[t] = table[t % 2](t);
        }
    }"""
    assert run(device, source, 1, 11, 11) == [50, 51, 52, 0, 3, -5, 8, -7, 21, -9, 55]


def test_constant_and_device_variables_persist(device):
    source = """__constant__ float weights[4] = {1.5f, -2, 3};
    __device__ int launches = 10, numbers[3] = {1, -2, 3};
    __device__ int* second = numbers + 1;
    __global__ void k(int* out) {
        out[threadIdx.x] = 2 * weights[threadIdx.x] + *second + launches;
        __syncthreads();
        if (threadIdx.x == 0) launches++;
    }"""
    kernel, out = ck.compile(source).k, torch.zeros(4, dtype=torch.int32, device=device)
    for extra in range(2):
        kernel[1, 4](out)
        assert (out - extra).tolist() == [11, 4, 14, 8]


def test_cooperative_groups(device):
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    #include <cooperative_groups/scan.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* out) {
        auto block = cg::this_thread_block();
        auto tile = cg::tiled_partition<8>(block);
        int t = block.thread_rank();
        out[t] = cg::reduce(tile, t, cg::plus<int>());
        out[128 + t] = cg::inclusive_scan(cg::tiled_partition<32>(block), 1.0f);
        block.sync();
        if (t % 3 == 0) out[256 + t] = cg::reduce(cg::coalesced_threads(), 1.0f, cg::plus<float>());
        block.sync();
        out[384 + t] = cg::labeled_partition(cg::tiled_partition<32>(block), t % 4).thread_rank();
    }"""
    out = run(device, source, 1, 128, 512)
    assert out[:128] == [t // 8 * 64 + 28 for t in range(128)]
    assert out[128:256] == [t % 32 + 1 for t in range(128)]
    assert out[256:384:3] == [10 if t // 32 == 2 else 11 for t in range(0, 128, 3)]
    assert out[384:] == [t % 32 // 4 for t in range(128)]


def test_tiles_of_several_warps(device):
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/reduce.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* out) {
        auto tile = cg::tiled_partition<64>(cg::this_thread_block());
        out[threadIdx.x] = cg::reduce(tile, (int)threadIdx.x, cg::plus<int>());
    }"""
    assert run(device, source, 1, 128, 128) == [sum(range(64))] * 64 + [sum(range(64, 128))] * 64


def test_asynchronous_copies(device):
    source = """#include <cooperative_groups.h>
    #include <cooperative_groups/memcpy_async.h>
    namespace cg = cooperative_groups;
    __global__ void k(int* out) {
        __shared__ __align__(16) int s[64];
        auto block = cg::this_thread_block();
        out[threadIdx.x] = threadIdx.x;
        block.sync();
        cg::memcpy_async(block, s, out, sizeof(s));
        cg::wait(block);
        out[threadIdx.x] = s[63 - threadIdx.x];
    }"""
    assert run(device, source, 1, 64, 64) == list(range(64))[::-1]


def test_cache_hints_and_predicated_assembly(device):
    source = r"""__global__ void k(int* out) {
        int t = threadIdx.x, v = 7;
        unsigned long long policy;
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
        asm volatile("prefetch.global.L2 [%0];" :: "l"(out + 999));
        asm("{ .reg .pred p; setp.lt.s32 p, %3, 2;"
            "@p ld.global.nc.L1::no_allocate.L2::cache_hint.L2::256B.s32 %0, [%1], %2; }"
            : "+r"(v) : "l"(out + 4), "l"(policy), "r"(t));
        __stcs(out + t, v + __ldcs(out + 5) + __ldcg(out + 6) + __ldg(out + 7));
    }"""
    assert run(device, source, 1, 4, 8)[:4] == [0, 0, 7, 7]


def test_printf():
    source = r"""__global__ void k() {
        printf("%d|%5.2f|%s|%-3u|%lld|%c|%#x|100%%\n",
               -(int)threadIdx.x, 1.5f, "hi", 7u, 1ll << 40, 'A', 255);
        if (threadIdx.x == 0) printf("done\n");
    }"""
    rest = "| 1.50|hi|7  |1099511627776|A|0xff|100%\n"
    assert ck.trace(ck.compile(source).k[1, 2]).printed == f"0{rest}-1{rest}done\n"


def test_a_failed_assert_names_its_line_and_thread():
    with pytest.raises(ck.KernelError, match=r"line 2: assert\(threadIdx.x < 5\) failed in thread 5"):
        ck.compile("__global__ void k(float* x) {\n assert(threadIdx.x < 5); }").k[1, 8](torch.ones(1))


@pytest.mark.parametrize(
    ("statement", "name"),
    [
        ('asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(*out));', "movmatrix"),
        ('asm volatile("prmt.b32.f4e %0, %0, %0, %0;" : "+r"(*out));', "prmt.b32.f4e"),
        ('asm volatile("bar.sync 1, 32;");', "bar.sync for part of a block"),
        ("*out = (long long)malloc(4);", "malloc"),
    ],
)
def test_what_the_simulator_lacks_is_named_with_its_line(statement, name):
    with pytest.raises(ck.KernelError, match=f"line 2: .*{name}"):
        run("cpu", f"__global__ void k(int* out) {{\n{statement}\n}}", 1, 32, 1)


def test_launches_past_the_limits_are_refused():
    kernel = ck.compile("__global__ void k(char* x) { *x = 1; }").k
    x = torch.zeros(1, dtype=torch.int8)
    with pytest.raises(ValueError, match=r"threads.*GPU"):
        kernel[2**20, 1024](x)
    with pytest.raises(ValueError, match=r"elements.*GPU"):
        kernel[1, 1](torch.empty(2**26, dtype=torch.int8))
    assert x.item() == 0


def test_the_untyped_spellings_of_newer_compilers():
    ptx = """.version 9.0
    .target sm_100
    .address_size 64
    .visible .entry k(.param .u64 .ptr .align 1 k_param_0) {
        .reg .b32 %r<4>;
        .reg .b64 %rd<5>;
        ld.param.b64 %rd1, [k_param_0];
        ld.global.v2.b64 {%rd2, %rd3}, [%rd1];
        add.rn.f32x2 %rd4, %rd2, %rd3;
        mov.b64 {%r1, %r2}, %rd4;
        max.f32 %r3, %r1, %r2, 0f3F800000;
        mov.b64 {_, %r2}, %rd2;
        st.global.v2.b32 [%rd1+8], {%r3, %r2};
        ret;
    }"""
    x = np.array([1, 2, 3, 4], np.float32)
    report = Program(ptx, "").run("k", "k", (1, 1, 1), (1, 1, 1), 0, [Buffer("x", x.view(np.uint8), 4)])
    assert report.findings == [] and x.tolist() == [1, 2, 6, 2]
