#include "logits.cuh"

#if !BACKWARD

// Short rows of 16-bit elements are limited by instructions, and leave registers to spare. So a piece keeps
// the powers that its lift has worked out, and one factor turns them into probabilities.
constexpr bool KEEPS_POWERS = HELD && LANES * LOADS <= 16 && sizeof(T) == 2;

template <int N>
struct Powers { float shift, of[N]; };

struct Softmax : OverLogits {
    T* y;
    Slots<Powers<CHUNK>, Powers<1>> powers;

    template <int N>
    Op::State lift(Place<N> place, Piece<T, N> in) {
        Op::State state = OverLogits::lift(place, in);
        powers[place].shift = state.shift;
        for (int k = 0; k < N; k++) powers[place].of[k] = Op().exp(in[k] - state.shift);
        return state;
    }

    template <int N>
    void use(Normalizer row, Place<N> place, Piece<T, N> in) {
        if constexpr (KEEPS_POWERS && N > 1) {
            float factor = row.probability(powers[place].shift);
            place.store(y, [&](int k) { return powers[place].of[k] * factor; });
        } else {
            place.store(y, [&](int k) { return row.probability(in[k]); });
        }
    }
};

ROW_KERNEL softmax(long long rows, long long n, const T* x, T* y) {
    Team team = join_team();
    Softmax work = {{x}, y};
    reduce_then_use(work, team, Share(team, team.index, rows, n));
}

#else

// dx = y * (dy - sum(dy * y))
struct SoftmaxBackward {
    using Op = Sum;
    template <int N> struct Pieces { Piece<T, N> dy, y; };
    const T *dy, *y;
    T* dx;

    template <int N>
    Pieces<N> load(Place<N> place) { return {place.load(dy), place.load(y)}; }

    template <int N>
    float lift(Place<N>, Pieces<N> in) {
        float dot = 0.0f;
        for (int k = 0; k < N; k++) dot += in.dy[k] * in.y[k];
        return dot;
    }

    float finish(float dot) { return dot; }

    template <int N>
    void use(float dot, Place<N> place, Pieces<N> in) {
        place.store(dx, [&](int k) { return in.y[k] * (in.dy[k] - dot); });
    }
};

ROW_KERNEL softmax_backward(long long rows, long long n, const T* dy, const T* y, T* dx) {
    Team team = join_team();
    SoftmaxBackward work = {dy, y, dx};
    reduce_then_use(work, team, Share(team, team.index, rows, n));
}

#endif
