#include "logits.cuh"

#if !BACKWARD

struct Softmax : OverLogits {
    T* y;

    template <int N>
    void use(Normalizer row, Place<N> place, Piece<T, N> in) {
        place.store(y, [&](int k) { return row.probability(in[k]); });
    }
};

ROW_KERNEL softmax(long long rows, long long n, const T* x, T* y) {
    Team team = join_team();
    Stage stage(team, rows, n);
    Softmax work = {{stage.input(x)}, stage.output(y)};
    stage.wait();
    reduce_then_use(work, team, stage.share);
    stage.flush(y);
}

#else

// dx = y * (dy - sum(dy * y))
struct SoftmaxBackward {
    using Op = Sum;
    template <int N> struct Both { Piece<T, N> dy, y; };
    const T *dy, *y;
    T* dx;

    template <int N>
    Both<N> load(Place<N> place) { return {place.load(dy), place.load(y)}; }

    template <typename Pieces>
    float lift(Pieces pieces) {
        return sum_over(pieces, [](auto in, int k) { return in.dy[k] * in.y[k]; });
    }

    float finish(float dot) { return dot; }

    template <int N>
    void use(float dot, Place<N> place, Both<N> in) {
        place.store(dx, [&](int k) { return in.y[k] * (in.dy[k] - dot); });
    }
};

ROW_KERNEL softmax_backward(long long rows, long long n, const T* dy, const T* y, T* dx) {
    Team team = join_team();
    Stage stage(team, rows, n);
    SoftmaxBackward work = {stage.input(dy), stage.input(y, 1), stage.output(dx)};
    stage.wait();
    reduce_then_use(work, team, stage.share);
    stage.flush(dx);
}

#endif
