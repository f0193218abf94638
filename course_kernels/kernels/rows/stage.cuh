// A few lanes to each short row make poor loads and stores, above all if rows start inside sectors. But a
// warp's rows are one stretch of memory. So the warp copies that to shared memory, STAGED chunks a lane,
// works on its rows there, and copies the results back. If STAGED is 0, the rows stay where they are.
#pragma once
#include "row.cuh"

struct Stage {
    static constexpr int ROWS = 32 / LANES;   // of a warp; the launcher sees that they make whole chunks
    Share share;
    long long start;
    int size, room;   // elements of the warp's rows, and of a full set of them

    Stage(const Team& team, long long rows, long long n) : share(team, team.index, rows, n) {
        if constexpr (STAGED) {
            long long top = size_t(team.index) / ROWS * ROWS;
            int height = max(0LL, min(rows - top, 1LL * ROWS));
            share = Share(team, threadIdx.x % 32 / LANES, height, n);
            start = top * n;
            size = height * int(n);
            room = ROWS * int(n);
        }
    }

    // Where to read the k-th of the kernel's tensors, after `wait`.
    const T* input(const T* rows, int k = 0) const {
        if constexpr (!STAGED) return rows;
        move(shelf(k), rows + start, start_copy);
        return shelf(k);
    }

    void wait() const {
        if constexpr (!STAGED) return;
        finish_copies();
        __syncwarp();
    }

    // Where to write the results, before `flush`. Each takes the place of an element that has been read.
    T* output(T* rows) const { return STAGED ? shelf(0) : rows; }

    void flush(T* rows) const {
        if constexpr (!STAGED) return;
        __syncwarp();
        move(rows + start, shelf(0), [](uint4* to, const uint4* from) { __stwb(to, *from); });
    }

  private:
    // The warp's room in shared memory for the k-th tensor.
    T* shelf(int k) const {
        return reinterpret_cast<T*>(parked) + (k * blockDim.x + threadIdx.x) / 32 * room;
    }

    template <typename Move>
    void move(T* to, const T* from, Move move_chunk) const {
        int lane = threadIdx.x % 32;
#pragma unroll
        for (int k = 0; k < STAGED; k++)
            if (int i = 32 * k + lane; i < size / CHUNK)
                move_chunk(reinterpret_cast<uint4*>(to) + i, reinterpret_cast<const uint4*>(from) + i);
        if (lane < size % CHUNK) to[size - 1 - lane] = from[size - 1 - lane];   // at the tensor's end
    }
};
