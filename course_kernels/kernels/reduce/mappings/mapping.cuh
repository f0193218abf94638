// What the mappings share. The launcher puts these before it: the operator Op, the element type T, the type
// Value in which Op gets an element, the result type Out, and the constants in capitals, such as THREADS.
// Pair is __half2 or the like if T is a 16-bit float, and otherwise T.
//
// Every mapping takes the same steps as the sum. A thread folds its elements into a state (absorb, below).
// Then warps, blocks and the grid join their states, by the steps of blocks.cuh.
#pragma once
#include "blocks.cuh"

using State = decltype(Op().identity());   // decltype: the type that this call returns
inline State identity() { return Op().identity(); }
inline State lift(T x, long long index) { return Op().lift(Value(x), index); }
inline State combine(State a, State b) { return Op().combine(a, b); }
inline Out finish(State state, long long n) { return Out(Op().finish(state, n)); }

// ---- From memory to values ----

// A table from a size to a built-in type of that size, since __ldlu takes no others.
template <int BYTES> struct BitsOf;
template <> struct BitsOf<1> { using Type = unsigned char; };
template <> struct BitsOf<2> { using Type = unsigned short; };
template <> struct BitsOf<4> { using Type = unsigned; };
template <> struct BitsOf<8> { using Type = uint2; };
template <> struct BitsOf<16> { using Type = uint4; };

// N neighbouring elements that one load fetches, with the hint of load_once. They stay packed until used.
// Two is a parameter only so that the branch for 16-bit floats is not compiled for other types.
template <int N, typename Two = Pair>
struct Pack {
    using Bits = typename BitsOf<N * sizeof(T)>::Type;
    Bits bits;

    static Pack load(const void* address) { return {__ldlu(static_cast<const Bits*>(address))}; }
    Value operator[](int k) const {
        if constexpr (sizeof(Two) > sizeof(T) && N > 1) {
            unsigned word = reinterpret_cast<const unsigned*>(&bits)[k / 2];   // converted in its register
            // A bfloat16 is the upper half of a float. Its own conversion takes two instructions to say so.
            if constexpr (BFLOAT16) return __uint_as_float(k % 2 == 1 ? word & 0xffff0000 : word << 16);
            Two pair = reinterpret_cast<Two&>(word);
            return k % 2 == 1 ? __high2float(pair) : __low2float(pair);
        } else {
            return reinterpret_cast<const T*>(&bits)[k];
        }
    }
};

// ---- The thread's step: from values to a state ----

// An operator that guards against overflow has a quick twin that does not. A thread takes its step with the
// twin, and again with Op only if the state did not hold. So ordinary data meets no guard in the inner loop.
#ifdef QUICK_OPERATOR
using Quick = QUICK_OPERATOR;
inline bool holds(State& state) { return Op().adopt(state); }
#else
using Quick = Op;
inline bool holds(State& state) { return true; }
#endif

template <typename Operator> constexpr bool IS_QUICK = false;
template <> constexpr bool IS_QUICK<Quick> = true;

template <typename Operator, int N, int RUN>
State state_of(Batch<N, Value, RUN> batch) {
    Operator op = Operator();
    if constexpr (OWN_LIFT_BATCH) {
        return op.lift_batch(batch);
    } else {
        State lifted = op.lift(batch[0], batch.index(0));
#pragma unroll
        for (int k = 1; k < N; k++)
            if (k < batch.count) lifted = op.combine(lifted, op.lift(batch[k], batch.index(k)));
        return lifted;
    }
}

// Extends `state` by the elements of a batch.
template <typename Operator, int N, int RUN>
State absorb(State state, Batch<N, Value, RUN> batch) {
    return Operator().combine(state, state_of<Operator>(batch));
}

// ---- The end of a block's work ----

// Stores a result. With STATES, `out` is an array of states instead, for merge.cu.
inline void store(void* out, long long place, State state, long long n) {
    if constexpr (STATES) static_cast<State*>(out)[place] = state;
    else static_cast<Out*>(out)[place] = finish(state, n);
}

// From sm_90 on, merge.cu's blocks start as soon as the first launch has started all of its own, and wait
// for its end on the SMs. That hides the time that a launch takes.
inline void let_merge_start() {
#if __CUDA_ARCH__ >= 900
    if constexpr (STATES) asm volatile("griddepcontrol.launch_dependents;");
#endif
}

inline void wait_for_first_launch() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}
