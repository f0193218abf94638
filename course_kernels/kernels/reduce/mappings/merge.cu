#include "mapping.cuh"

// A second launch, for when the first leaves many partial states: too much for one last block.
// They have the shape (outer, first, middle, second, inner), and `first` and `second` are still to be
// reduced. LANES threads combine an output's states, in order.
//
// Without TWO_AXES, one of the two is 1, and a state is found with no division.
//
// With ACROSS, the states of neighbouring outputs are neighbours in memory. Neighbouring threads then
// work on different outputs, so that their loads coalesce, and change places afterwards.

constexpr int OUTPUTS = THREADS / LANES;   // of a block

// The states of one output.
struct Partials {
    const State* start;
    unsigned count, second;
    long long first_stride, second_stride;

    State operator[](unsigned i) const {
        if constexpr (!TWO_AXES) return start[i * (second == 1 ? first_stride : second_stride)];
        return start[i / second * first_stride + i % second * second_stride];
    }
};

// Long shares lie in a cache line each. Then 32 lanes read theirs TOGETHER, side by side, and the first of
// them keeps the state.
inline State combine_share(Partials partials, unsigned lane) {
    unsigned share = (partials.count + LANES - 1) / LANES * TOGETHER, begin = lane / TOGETHER * share;
    unsigned end = min(partials.count, begin + share);
    State state = identity();
#pragma unroll 1
    for (; begin < end; begin += LOADS * TOGETHER) {
        SharedArray<State, LOADS> found;   // in registers here; a plain array needs a State with a default
#pragma unroll
        for (int k = 0; k < LOADS; k++) {
            unsigned i = begin + k * TOGETHER + lane % TOGETHER;
            found[k] = i < end ? partials[i] : identity();
        }
#pragma unroll
        for (int k = 0; k < LOADS; k++) state = combine(state, warp_reduce<TOGETHER>(found[k], combine));
    }
    return lane % TOGETHER == 0 ? state : identity();
}

// Brings the states of each output to neighbouring threads.
inline State change_places(State state) {
    __shared__ SharedArray<State, THREADS> states;
    states[threadIdx.x % OUTPUTS * LANES + threadIdx.x / OUTPUTS] = state;
    __syncthreads();
    return states[threadIdx.x];
}

__global__ void __launch_bounds__(THREADS)
merge(const State* states, Out* out, long long n,
      long long outer, unsigned first, long long middle, unsigned second, long long inner) {
    long long outputs = outer * middle * inner, of_block = (long long)blockIdx.x * OUTPUTS;
    long long output = of_block + (ACROSS ? threadIdx.x % OUTPUTS : threadIdx.x / LANES);
    long long line = output / inner, row = line / middle * first * middle + line % middle;
    Partials partials = {states + row * second * inner + output % inner,
                         output < outputs ? first * second : 0, second, middle * second * inner, inner};

    wait_for_first_launch();
    State state = combine_share(partials, ACROSS ? threadIdx.x / OUTPUTS : threadIdx.x % LANES);
    if constexpr (ACROSS && LANES > 1 && OUTPUTS > 1) state = change_places(state);
    state = block_reduce<THREADS, LANES>(state, combine);

    output = of_block + threadIdx.x / LANES;
    if (output < outputs && threadIdx.x % LANES == 0) out[output] = finish(state, n);
}
