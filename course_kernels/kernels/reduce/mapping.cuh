// What the mappings share. The launcher puts these before it: the operator Op, the element type T and
// its Pair (such as __half2), the result type Out, and the constants in capitals, such as THREADS and LOADS.
#pragma once
#include "blocks.cuh"

using State = decltype(Op().identity());
inline State identity() { return Op().identity(); }
inline State combine(State a, State b) { return Op().combine(a, b); }
inline Out finish(State state, long long n) { return Out(Op().finish(state, n)); }

// ---- From memory to floats ----

template <int BYTES> struct BitsOf;
template <> struct BitsOf<2> { using Type = unsigned short; };
template <> struct BitsOf<4> { using Type = unsigned; };
template <> struct BitsOf<8> { using Type = uint2; };
template <> struct BitsOf<16> { using Type = uint4; };

// N neighbouring elements that one load fetches, with the hint of load_once. They stay packed until used.
template <int N, typename Two = Pair>
struct Pack {
    using Bits = typename BitsOf<N * sizeof(T)>::Type;
    Bits bits;

    static Pack load(const void* address) { return {__ldlu(static_cast<const Bits*>(address))}; }
    float operator[](int k) const {
        if constexpr (sizeof(T) == 2 && N > 1) {
            auto pair = reinterpret_cast<const Two*>(&bits)[k / 2];   // converted where it lies, in its register
            return k % 2 ? __high2float(pair) : __low2float(pair);
        } else {
            return reinterpret_cast<const T*>(&bits)[k];
        }
    }
};

// ---- From floats to a state ----

// Up to N elements of one row or column, `step` apart, in order. Only the first `count` are real.
template <int N>
struct Batch {
    static constexpr int SIZE = N;
    long long first;
    int step, count;
    float values[N];

    float operator[](int k) const { return values[k]; }
    long long index(int k) const { return first + k * step; }
};

// Can be called with a function that Operator declares itself, and not with a member that it inherits.
template <typename Operator, typename Function, typename Owner>
auto is_own(Function Owner::*) -> decltype((Operator**)nullptr == (Owner**)nullptr);
template <typename Operator, typename Function>
bool is_own(Function*);

// The compiler takes this version if the operator has a lift_batch of its own, and the next one if not.
template <typename Operator, int N,
          typename = decltype(is_own<Operator>(&Operator::template lift_batch<Batch<N>>))>
State lift_all(Operator op, Batch<N> x, int) { return op.lift_batch(x); }

template <typename Operator, int N>
State lift_all(Operator op, Batch<N> x, long) {
    State state = op.lift(x[0], x.index(0));
#pragma unroll
    for (int k = 1; k < N; k++)
        if (k < x.count) state = combine(state, op.lift(x[k], x.index(k)));
    return state;
}

// Extends `state` by value(0) to value(count - 1), whose indices are first, first + step, and so on.
template <int N, typename Value>
void absorb(State& state, Value value, long long first, int step = 1, int count = N) {
    Batch<N> batch{first, step, count};
#pragma unroll
    for (int k = 0; k < N; k++) batch.values[k] = value(k);
    state = combine(state, lift_all(Op(), batch, 0));
}

// ---- From many threads' states to one ----

// N states in shared memory, which may not have constructors; a student's State may.
template <int N>
struct States {
    alignas(State) char bytes[N * sizeof(State)];
    State& operator[](int i) { return reinterpret_cast<State*>(bytes)[i]; }
};

// Unlike warp_reduce, this joins neighbours first (1, 2, 4, ... lanes apart), so the order is kept.
template <int LANES>
State join_lanes(State state) {
    struct alignas(4) alignas(State) Words { State state; };
#pragma unroll
    for (int offset = 1; offset < LANES; offset *= 2)
        state = combine(state, shuffle_down(Words{state}, offset).state);
    return state;
}

// The first of every GROUP neighbouring threads gets their states combined, in order. All threads must call.
// Above 32 it goes through shared memory, and two calls need a __syncthreads() between them.
template <int GROUP>
State group_reduce(State state) {
    if constexpr (GROUP <= 32) {
        return join_lanes<GROUP>(state);
    } else {
        __shared__ States<THREADS / 32> per_warp;
        state = join_lanes<32>(state);
        if (threadIdx.x % 32 == 0) per_warp[threadIdx.x / 32] = state;
        __syncthreads();
        if (threadIdx.x % GROUP < 32)
            state = join_lanes<GROUP / 32>(per_warp[threadIdx.x / 32 + threadIdx.x % (GROUP / 32)]);
        return state;
    }
}
