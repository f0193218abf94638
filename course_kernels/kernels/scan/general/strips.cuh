// Moves a tile of a matrix, up to WIDTH columns wide, between global and shared memory.
#pragma once
#include "staging.cuh"

// Where a tile starts in shared memory, so that its 16-byte boundaries are those in global memory.
// PITCH, the distance between its rows there, is chosen to keep that true of every row.
template <typename E>
E* placed_like(const E* global, char* shared) {
    return reinterpret_cast<E*>(shared + size_t(global) % 128);
}

// The elements from here to the next multiple of BYTES.
template <int BYTES, typename E>
int to_boundary(const E* address) { return -unsigned(size_t(address)) % BYTES / sizeof(E); }

struct Span { int begin, end; };

// Moves SLOTS units of each row, which start at column_of(row, slot) and end within span_of(row).
// Rows that are PERIOD apart are aligned alike, so a thread that keeps to such rows finds its column once.
template <typename Unit, int SLOTS, typename E, typename ColumnOf, typename SpanOf, typename Move>
void move_units(E* to, long long to_pitch, const E* from, long long from_pitch, int height,
                ColumnOf column_of, SpanOf span_of, Move move) {
    constexpr int ROWS = THREADS < SLOTS * PERIOD ? PERIOD : THREADS / (SLOTS * PERIOD) * PERIOD;
#pragma unroll 1
    for (int i = threadIdx.x; i < ROWS * SLOTS; i += THREADS) {
        int row = i / SLOTS, column = column_of(row, i % SLOTS);
        if (column + int(sizeof(Unit) / sizeof(E)) > span_of(row).end) continue;
        E* target = to + row * to_pitch + column;
        const E* source = from + row * from_pitch + column;
#pragma unroll 4
        for (; row < height; row += ROWS, target += ROWS * to_pitch, source += ROWS * from_pitch)
            move(reinterpret_cast<Unit*>(target), reinterpret_cast<const Unit*>(source));
    }
}

// Moves the columns span_of(row) of each row. Without `ragged`, those are whole chunks.
template <typename E, typename SpanOf, typename Move>
void move_strip(E* to, long long to_pitch, const E* from, long long from_pitch, int height,
                SpanOf span_of, bool ragged, Move move) {
    constexpr int SIZE = Chunk<E>::SIZE, CHUNKS = (WIDTH + SIZE - 1) / SIZE, ENDS = 2 * SIZE - 2;
    auto head_of = [&](int row) { return to_boundary<16>(from + row * from_pitch + span_of(row).begin); };
    auto element = [&](int row, int k) { return span_of(row).begin + k; };
    auto chunk = [&](int row, int k) { return element(row, head_of(row) + k * SIZE); };
    auto end = [&](int row, int k) {
        int head = head_of(row), in_chunks = max(span_of(row).end - element(row, head), 0) / SIZE * SIZE;
        return element(row, k < head ? k : k + in_chunks);
    };
    if constexpr (FLAT) {
        move_flat<THREADS>(to, from, height * WIDTH, move);
    } else if (size_t(to) % 16 != size_t(from) % 16) {
        move_units<E, WIDTH>(to, to_pitch, from, from_pitch, height, element, span_of, move);
    } else {
        move_units<Chunk<E>, CHUNKS>(to, to_pitch, from, from_pitch, height, chunk, span_of, move);
        if (ragged) move_units<E, ENDS>(to, to_pitch, from, from_pitch, height, end, span_of, move);
    }
}
