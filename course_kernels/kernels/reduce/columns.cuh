// What both column mappings do: a thread walks down PACK neighbouring columns, with a state for each.
#pragma once
#include "mapping.cuh"

struct Columns {
    State states[PACK];

    Columns() {
#pragma unroll
        for (State& state : states) state = identity();
    }

    // Takes in `count` packs (1 to LOADS) that lie `stride` elements and `step` rows apart.
    // The first pack's element p has the index first_row(p).
    template <typename Row>
    void take(const T* next, long long stride, int count, Row first_row, int step) {
        Pack<PACK> packs[LOADS] = {};
#pragma unroll
        for (int k = 0; k < LOADS; k++, next += stride)
            if (k < count) packs[k] = Pack<PACK>::load(next);
#pragma unroll
        for (int p = 0; p < PACK; p++)
            absorb<LOADS>(states[p], [&](int k) { return packs[k][p]; }, first_row(p), step, count);
    }
};
