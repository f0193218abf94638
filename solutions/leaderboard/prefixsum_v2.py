#!POPCORN leaderboard prefixsum_v2
# The scan ladder's rung single_pass, written by `course-kernels export`.
import ctypes
import functools
import re
import struct
from types import SimpleNamespace
from typing import Any

import torch
from cuda.bindings import driver
from cuda.core import Device, Program, ProgramOptions
from cuda.pathfinder import find_nvidia_header_directory

CUDA_SOURCE = r"""
// A block scans a tile in shared memory, and each thread a run of RUN neighbouring elements.
// THREADS is a macro, set by the launcher. RUN is odd, so that the runs start in different banks.

constexpr unsigned FULL_WARP = 0xffffffff;   // a bit for each of the 32 lanes

// The widest access on GPUs before sm_100, which adds 32 bytes. Its address must be a multiple of 16.
template <typename T>
struct alignas(16) Chunk {
    static constexpr int SIZE = 16 / sizeof(T);
    T items[SIZE];
};

// Cuts x[0..n) into a ragged head, whole aligned chunks, and a ragged tail.
// Eleven floats that start 4 bytes past a boundary are a head of 3, two chunks, and no tail.
template <typename T>
struct Chunked {
    int head;          // elements before the first chunk
    long long count;   // whole chunks
    int ragged;        // elements in head and tail together: fewer than two chunks' worth
    const Chunk<T>* chunks;

    __device__ Chunked(const T* x, long long n) {
        int to_boundary = (16 - reinterpret_cast<size_t>(x) % 16) % 16 / sizeof(T);
        head = n < to_boundary ? n : to_boundary;
        count = size_t(n - head) / Chunk<T>::SIZE;
        ragged = n - count * Chunk<T>::SIZE;
        chunks = reinterpret_cast<const Chunk<T>*>(x + head);
    }

    // Where in x the k-th ragged element lies.
    __device__ long long ragged_index(int k) const { return k < head ? k : k + count * Chunk<T>::SIZE; }
};

// A shuffle moves 32 bits, so a value of any other type goes a word at a time.
template <typename T, typename Shuffle>
__device__ T word_by_word(T value, Shuffle shuffle) {
    constexpr int WORDS = (sizeof(T) + 3) / 4;
    unsigned words[WORDS] = {};
    memcpy(words, &value, sizeof(T));
    for (int k = 0; k < WORDS; k++) words[k] = shuffle(words[k]);
    memcpy(&value, words, sizeof(T));
    return value;
}

// T items[N] for shared memory, which refuses a T whose fields have starting values.
template <typename T, int N>
struct SharedArray {
    alignas(T) char bytes[N * sizeof(T)];
    __device__ T& operator[](int i) { return reinterpret_cast<T*>(bytes)[i]; }
};

template <typename T>
__device__ T shuffle_up(T value, int lanes) {
    auto shuffle = [=](unsigned word) { return __shfl_up_sync(FULL_WARP, word, lanes); };
    return word_by_word(value, shuffle);
}

// Each lane gets the values of the lanes up to its own, combined. All 32 lanes must call.
template <int WIDTH = 1, typename T, typename Combine>
__device__ T warp_scan(T value, Combine combine) {
#pragma unroll
    for (int reach = WIDTH; reach < 32; reach *= 2) {
        T earlier = shuffle_up(value, reach);
        if (threadIdx.x % 32 >= reach) value = combine(earlier, value);
    }
    return value;
}

template <typename T>
struct Scanned {
    T before;   // of the threads before this one
    T total;    // of them all
};

// All threads must call. Two calls share `totals`, and need a __syncthreads() between them.
template <int BLOCK_SIZE, int WIDTH = 1, typename T, typename Combine>
__device__ Scanned<T> block_scan(T value, T identity, Combine combine) {
    constexpr int TEAM = WIDTH > 32 ? WIDTH : 32;   // a warp, or one thread of each scan
    constexpr int TEAMS = BLOCK_SIZE / TEAM;
    __shared__ SharedArray<T, TEAMS * WIDTH> totals;
    int team = threadIdx.x / TEAM, place = threadIdx.x % TEAM, scan = threadIdx.x % WIDTH;

    value = warp_scan<WIDTH>(value, combine);
    if (place >= TEAM - WIDTH && team < TEAMS) totals[team * WIDTH + scan] = value;
    __syncthreads();

    Scanned<T> result = {identity, identity};
#pragma unroll
    for (int other = 0; other < TEAMS; other++) {
        if (other == team) result.before = result.total;
        result.total = combine(result.total, totals[other * WIDTH + scan]);
    }
    if constexpr (WIDTH < 32) {
        T earlier = shuffle_up(value, WIDTH);
        if (place >= WIDTH) result.before = combine(result.before, earlier);
    }
    return result;
}

// Moves a tile between global and shared memory. Neighbouring threads move neighbouring bytes.

// cp.async copies to shared memory and needs no register, so a whole tile can be in flight.
// It takes 4, 8 or 16 bytes, and came with sm_80.
struct Fetch {
    template <typename T>
    __device__ void operator()(T* shared, const T* global) {
#if __CUDA_ARCH__ >= 800
        unsigned to = __cvta_generic_to_shared(shared);
        if constexpr (sizeof(T) == 16)
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(global));
        else if constexpr (sizeof(T) >= 4)
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2;"
                         ::"r"(to), "l"(global), "n"(sizeof(T)));
        else
#endif
            *shared = *global;
    }
};

// After this, every thread sees what any thread of the block has fetched.
__device__ inline void finish_fetching() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

// Asks the L2 cache for elements that another block will fetch soon. It came with sm_90.
template <typename T>
__device__ void prefetch(const T* x, int count) {
#if __CUDA_ARCH__ >= 900
    Chunked<T> parts(x, count);
    if (parts.count > 0)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;"
                     ::"l"(parts.chunks), "r"(16 * int(parts.count)));
#endif
}

// The hint tells the cache to give results up first, and so to keep what has been prefetched.
struct Store {
    template <typename T>
    __device__ void operator()(T* global, const T* shared) {
        if constexpr (sizeof(T) == 16) __stcs((uint4*)global, *(const uint4*)shared);
        else *global = *shared;
    }
};

// Moves `count` elements with Fetch or Store, 16 bytes at a time if both addresses allow it.
template <int BLOCK_SIZE, typename T, typename Move>
__device__ void move_flat(T* to, const T* from, int count, Move move) {
    if (size_t(to) % 16 != size_t(from) % 16) {
        for (int i = threadIdx.x; i < count; i += BLOCK_SIZE) move(to + i, from + i);
        return;
    }
    Chunked<T> parts(from, count);
    auto chunks = reinterpret_cast<Chunk<T>*>(to + parts.head);
    int lead = size_t(chunks) % 128 / 16;   // starting that early gives each warp whole cache lines
#pragma unroll 4
    for (int i = threadIdx.x - lead; i < int(parts.count); i += BLOCK_SIZE)
        if (i >= 0) move(chunks + i, parts.chunks + i);
    if (threadIdx.x < parts.ragged) {
        int i = parts.ragged_index(threadIdx.x);
        move(to + i, from + i);
    }
}

extern __shared__ __align__(128) float tile[];

struct Plus {
    __device__ float operator()(float a, float b) const { return a + b; }
};

template <int RUN>
struct Tile {
    static constexpr int SIZE = THREADS * RUN;
    long long first;   // where in x it starts
    int count;         // SIZE, except in the last tile

    __device__ Tile(long long number, long long n)
        : first(number * SIZE), count(min(n - first, (long long)SIZE)) {}

    // Only starts the copy.
    __device__ void fetch(const float* x) {
        move_flat<THREADS>(tile, x + first, count, Fetch());
        for (int i = count + threadIdx.x; i < SIZE; i += THREADS) tile[i] = 0.0f;
    }

    // The sum of the runs before this thread's, and that of them all.
    __device__ Scanned<float> sum_runs() {
        finish_fetching();
        float sum = 0.0f;
#pragma unroll
        for (int k = 0; k < RUN; k++) sum += tile[threadIdx.x * RUN + k];
        return block_scan<THREADS>(sum, 0.0f, Plus());
    }

    // Writes the prefix sums. `before` is the sum of everything before this thread's run.
    __device__ void write(float* out, float before) {
        float* run = tile + threadIdx.x * RUN;
        float sum = 0.0f;
#pragma unroll
        for (int k = 0; k < RUN; k++) {
            sum += run[k];
            run[k] = before + sum;   // `before` may be large, so it is rounded in only once
        }
        __syncthreads();
        move_flat<THREADS>(out + first, tile, count, Store());
    }
};

// A look-back whose grouping is fixed, so that float results repeat bit for bit.
//
// Write a tile's number with PLACES digits in some BASE, say 10. Every tile posts one note: tile
// 347 its own total, tile 349 that of 340-349, tile 399 that of 300-399. Before tile 347 lie three
// hundreds, four tens and seven ones, so it reads 14 notes, all at once. A note waits only for
// notes of smaller groups, so no chain of waiting is longer than the number has digits.
//
// A block waits only for blocks with a lower blockIdx, and GPUs start those first. CUDA does not
// promise that, but CUB's scan counts on it too.

// A note goes in words of 32 bits of value and 32 bits of tag. Whoever sees the tag has the value,
// with no fence. Each launch has a new tag, so old notes need no erasing.
using Word = unsigned long long;
constexpr int LINE_WORDS = 16;   // reads and writes of one 128-byte cache line queue up

__device__ inline Word peek(const Word* place) {
    Word word;
    asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(place) : "memory");
    return word;
}

__device__ inline void post(Word* place, Word word) {
    asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(place), "l"(word) : "memory");
}

// One thread of each block calls. The counter's upper half counts launches, the lower one blocks.
__device__ inline unsigned draw_tag(Word* counter) {
    Word drawn = atomicAdd(counter, 1);
    if (unsigned(drawn) == gridDim.x - 1) atomicAdd(counter, (1ULL << 32) - gridDim.x);
    return unsigned(drawn >> 32) + 1;
}

// The scans of one block: WIDTH of them, as in block_scan. It reaches BASE^PLACES tiles.
template <int BLOCK_SIZE, int BASE, int PLACES, int WIDTH, typename T, typename Combine>
struct Tree {
    static constexpr int WORDS = (sizeof(T) + 3) / 4;   // of a note
    static constexpr int READERS = BLOCK_SIZE / WIDTH;
    static constexpr int NOTES = PLACES * (BASE - 1);   // the most that a tile reads
    static constexpr int EACH = (NOTES + READERS - 1) / READERS;

    Word* notes;   // tile t's notes start at notes[t * pitch]
    long long pitch;
    int number;    // this block's tile
    int first;     // the tile in which its scan begins
    T identity;
    Combine combine;

    __device__ Word* word_of(int tile, int k) {
        return notes + threadIdx.x % WIDTH + unsigned(tile) * pitch + k * WIDTH;
    }

    // An author is the tile that posts one of the notes to read, earliest first, or -1 for none.
    struct Plan { unsigned tag; int authors[NOTES]; };

    __device__ Plan& plan() {
        __shared__ Plan plan;
        return plan;
    }

    // What can be done while the tile is on its way. All threads must call, and then pass a barrier.
    __device__ void prepare(Word* counter) {
        for (int i = threadIdx.x; i < NOTES; i += BLOCK_SIZE) {
            int digit = PLACES - 1 - i / (BASE - 1), group = i % (BASE - 1);
            int shift = digit * (__ffs(BASE) - 1), groups = number >> shift;
            int tile = ((groups - groups % BASE + group + 1) << shift) - 1;
            plan().authors[i] = group < groups % BASE && tile >= first ? tile : -1;
        }
        // Otherwise this tile's note would be missing from the cache when the first reader looks.
        for (int k = 0; k < WORDS && threadIdx.x < WIDTH; k++)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(word_of(number, k)));
        if (threadIdx.x == 0) plan().tag = draw_tag(counter);
    }

    // The notes that the lowest `digits` digits of the number stand for, combined in order.
    __device__ T read(int digits) {
        unsigned tag = plan().tag;
        int authors[EACH];
        Word words[EACH][WORDS];
        for (int j = 0; j < EACH; j++) {
            int i = threadIdx.x / WIDTH * EACH + j;
            authors[j] = NOTES - digits * (BASE - 1) <= i && i < NOTES ? plan().authors[i] : -1;
        }
        for (int j = 0; j < EACH; j++)
            for (int k = 0; k < WORDS; k++) words[j][k] = Word(authors[j] < 0 ? tag : ~tag) << 32;

        for (bool waiting = true; waiting;) {
            for (int j = 0; j < EACH; j++)
                for (int k = 0; k < WORDS; k++)
                    if (words[j][k] >> 32 != tag) words[j][k] = peek(word_of(authors[j], k));
            waiting = false;
            for (int j = 0; j < EACH; j++)
                for (int k = 0; k < WORDS; k++) waiting |= words[j][k] >> 32 != tag;
        }

        T mine = identity;
        for (int j = 0; j < EACH; j++) {
            unsigned bits[WORDS];
            for (int k = 0; k < WORDS; k++) bits[k] = unsigned(words[j][k]);
            T note = identity;
            memcpy(&note, bits, sizeof(T));
            if (authors[j] >= 0) mine = combine(mine, note);
        }
        __syncthreads();   // the last block_scan is over
        return block_scan<BLOCK_SIZE, WIDTH>(mine, identity, combine).total;
    }

    // Posts this tile's note, and returns all that comes before the tile. All threads must call.
    // If a new scan begins in the tile, `total` is that scan's, and is all that later tiles need.
    __device__ T look_back(T total, bool new_scan_begins = false) {
        int groups_ended = (__ffs(~number) - 1) / (__ffs(BASE) - 1);   // the 9s of 399
        if (groups_ended > 0 && !new_scan_begins) total = combine(read(groups_ended), total);
        unsigned bits[WORDS] = {};
        memcpy(bits, &total, sizeof(T));
        if (threadIdx.x < WIDTH)
            for (int k = 0; k < WORDS; k++) post(word_of(number, k), Word(plan().tag) << 32 | bits[k]);
        return first < number ? read(PLACES) : identity;
    }
};

// `scratch` is zero before the first launch, and needs no care after that.
// `ahead` is the distance to the tile that this block prefetches.
template <int RUN>
__global__ void __launch_bounds__(THREADS)
scan_single_pass(const float* x, float* out, long long n, int ahead, Word* scratch) {
    int number = blockIdx.x, tiles = gridDim.x;
    Tile<RUN> mine(number, n);
    mine.fetch(x);
    if (threadIdx.x == 32 && ahead > 0 && number + ahead < tiles) {
        Tile<RUN> later(number + ahead, n);
        prefetch(x + later.first, later.count);
    }
    Tree<THREADS, RADIX, DIGITS, 1, float, Plus> tree = {scratch + LINE_WORDS, LINE_WORDS, number};
    if (tiles > 1) tree.prepare(scratch);

    Scanned<float> sums = mine.sum_runs();
    float carry = tiles > 1 ? tree.look_back(sums.total) : 0.0f;
    mine.write(out, carry + sums.before);
}
"""
THREADS = 256
LINE_BYTES = 128  # of the cache


def tile_bytes(device: int, per_sm: int = 4) -> int:
    """Several tiles to an SM, so that some load while others wait. A block needs about 1.5 KiB besides."""
    return properties(device).shared_bytes_per_block // per_sm - 1536


def odd_up_to(most: int) -> int:
    return (most - 1) | 1


def run_length(device: int) -> int:
    """The floats that each thread takes: 55 on an H100."""
    return odd_up_to(tile_bytes(device) // (4 * THREADS))


def tiles_ahead(size: int, device: int) -> int:
    """How far ahead to prefetch tiles of `size` bytes. Twice as far, and the cache drops them unused."""
    return properties(device).l2_bytes // 12 // size


def cdiv(a: int, b: int) -> int:
    """a / b, rounded up: how many blocks of b cover a elements."""
    return -(-a // b)


RADIX, DIGITS = 32, 5  # 2²⁵ tiles: more than any GPU's memory holds
SHORT_RUN = 17  # while every SM gets at most two tiles, only the time of one tile counts


@functools.lru_cache(maxsize=1024)
def plan(n: int, device: int) -> tuple[Any, int, int]:
    run = run_length(device)
    if n <= 2 * properties(device).sm_count * THREADS * SHORT_RUN:
        run = min(run, SHORT_RUN)
    tiles, shared_bytes = cdiv(n, THREADS * run), 4 * THREADS * run
    kernel = cuda.scan_single_pass.of(run)[tiles, THREADS, shared_bytes]
    scratch_bytes = LINE_BYTES * (1 + tiles)  # a line for the counter, and one for each tile's note
    return kernel, tiles_ahead(shared_bytes, device), scratch_bytes.bit_length()


def launch(x: torch.Tensor, out: torch.Tensor) -> None:
    n, device = x.numel(), x.get_device()
    kernel, ahead, scratch_bits = plan(n, device)
    kernel(x, out, n, ahead, scratch_of(scratch_bits).on(device))


def custom_kernel(data):
    x, out = data
    launch(x, out)
    return out


# ---- Plumbing: it builds each kernel at its first launch, for the GPU at hand ----
def cpp(*values: object) -> str:
    return ", ".join(CPP_NAMES.get(text, text) for text in map(str, values))


@functools.cache
def build_kernel(source: str, name: str, shared_bytes: int) -> tuple[Any, int]:
    name = re.sub(r"torch\.\w+", lambda dtype: cpp(dtype[0]), name)
    headers = [path for path in map(find_nvidia_header_directory, ["cudart", "cccl"]) if path]
    options = ProgramOptions(std="c++17", include_path=headers, device_as_default_execution_space=True)
    kernel = Program(source, "c++", options).compile("cubin", name_expressions=[name]).get_kernel(name)
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES  # 48 KiB unless asked
    driver.cuKernelSetAttribute(limit, shared_bytes, int(kernel.handle), Device().device_id)
    return kernel, int(kernel.handle)  # the handle is good only while the cache holds the kernel


class CudaKernel:
    def __init__(self, source: str, name: str, signature: str, /, **defines: object) -> None:
        macros = "".join(f"#define {macro} {cpp(value)}\n" for macro, value in defines.items())
        self.source, self.name, self.signature = macros + source, name, signature

    def of(self, *arguments: object) -> "CudaKernel":
        return CudaKernel(self.source, f"{self.name.partition('<')[0]}<{cpp(*arguments)}>", self.signature)

    def __getitem__(self, shape: Any) -> Any:
        grid, block = ([*size, 1, 1] if hasattr(size, "__len__") else [size, 1, 1] for size in shape[:2])
        return functools.partial(self.launch, grid[:3] + block[:3], shape[2] if len(shape) > 2 else 0)

    def launch(self, sizes: list[int], shared_bytes: int, *args: Any) -> None:
        _, kernel = build_kernel(self.source, self.name.format(*args), shared_bytes)  # as in add<{0.dtype}>
        numbers = [arg.data_ptr() if torch.is_tensor(arg) else arg or 0 for arg in args]
        pairs = zip(self.signature, numbers, strict=True)
        values = [struct.pack(code, number if code in "efd" else int(number)) for code, number in pairs]
        addresses = (ctypes.c_char_p * len(values))(*values)
        (status,) = driver.cuLaunchKernel(kernel, *sizes, shared_bytes, 0, ctypes.addressof(addresses), 0)
        assert not status, f"Launching {self.name} gave {status!r}"


def zeroed_once(size: int) -> SimpleNamespace:
    return SimpleNamespace(on=functools.cache(lambda _: torch.zeros(size, dtype=torch.uint8, device="cuda")))


@functools.cache
def gpu_properties(device: object = None) -> SimpleNamespace:
    gpu = Device().properties
    return SimpleNamespace(
        sm_count=gpu.multiprocessor_count,
        shared_bytes_per_block=gpu.max_shared_memory_per_block_optin,
        l2_bytes=gpu.l2_cache_size,
    )


# ---- Set-up. A kernel's parameters are given in the codes of `struct`: P is a pointer ----
CPP_NAMES = {"True": "true", "False": "false", "torch.float32": "float"}
Scratch = zeroed_once
properties = gpu_properties


@functools.cache
def scratch_of(bits: int) -> Scratch:
    """2**bits bytes. Tags tell one launch's notes from another's, so all scans of about a size share them."""
    return Scratch(1 << bits)


cuda = SimpleNamespace(
    scan_single_pass=CudaKernel(
        CUDA_SOURCE,
        "scan_single_pass<>",
        "PPqiP",
        THREADS=THREADS,
        RADIX=RADIX,
        DIGITS=DIGITS,
    ),
)
