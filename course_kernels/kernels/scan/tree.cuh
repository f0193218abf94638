// A look-back whose grouping is fixed, so that float results repeat bit for bit.
//
// Write a tile's number with PLACES digits in some BASE, say 10. Every tile posts one note: tile
// 347 its own total, tile 349 that of 340-349, tile 399 that of 300-399. Before tile 347 lie three
// hundreds, four tens and seven ones, so it reads 14 notes, all at once. A note waits only for
// notes of smaller groups, so no chain of waiting is longer than the number has digits.
//
// A block waits only for blocks with a lower blockIdx, and GPUs start those first. CUDA does not
// promise that, but CUB's scan counts on it too.
#pragma once
#include "block_scan.cuh"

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
