// The half that softmax and cross entropy share: the logsumexp of a row, by ck.reduce's operator.
#pragma once
#include "stage.cuh"

struct Normalizer {
    float shift, scale, sum;

    float probability(float x) const { return LogSumExp().exp(x - shift) * scale; }
    float log_probability(float x) const { return (x - shift) - logf(sum); }
};

struct OverLogits {
    using Op = LogSumExp;
    const T* x;

    template <int N>
    Piece<T, N> load(Place<N> place) { return place.load(x); }

    // The largest logit, found while the pairs are still packed.
    template <typename Pieces>
    float shift_of(Pieces pieces) {
        unsigned word = Words<T>::LOWEST;
        float largest = -INFINITY;
        pieces([&](auto place, auto in) {
            if constexpr (place.SIZE == 1) largest = fmaxf(largest, in[0]);
            else for (unsigned other : in.words) word = Words<T>::max(word, other);
        });
        for (int k = 0; k < 4 / sizeof(T); k++) largest = fmaxf(largest, Words<T>::get(&word, k));
        return Op().finite(largest);
    }

    // One shift serves all of a thread's pieces, so no sum has to be rescaled.
    template <typename Pieces>
    Op::State lift(Pieces pieces) {
        float shift = shift_of(pieces);
        return {shift, sum_over(pieces, [=](auto in, int k) { return Op().exp(in[k] - shift); })};
    }

    // As in torch, a logit of +inf makes its whole row NaN. So does a row of nothing but -inf, by 0 / 0.
    Normalizer finish(Op::State state) {
        float sum = state.sum < INFINITY ? state.sum : NAN;
        return {state.shift, __fdividef(1.0f, sum), sum};
    }
};
