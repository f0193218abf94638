#include "stage.cuh"

// 1 / sqrt(mean(x * x) + eps)
inline float scale_of(float squares, float n, float eps) { return rsqrtf(__fdividef(squares, n) + eps); }

#if !BACKWARD

// Weights that are asked for only when they are used keep a thread waiting, chunk after chunk. So where
// there is room they come before the reduction: those of the first chunks to registers, the rest parked.
constexpr int EARLY = PARKED > 0 ? LOADS - PARKED : HELD && LOADS <= 2 && !RAGGED ? LOADS : 0;

struct RmsNorm {
    using Op = Sum;
    const T* x;
    const Weight* weight;
    T* y;
    float n, eps;
    Slots<Piece<Weight, CHUNK>, Piece<Weight, 1>> early_weights;

    template <int N>
    Piece<T, N> load(Place<N> place) { return place.load(x); }

    template <int N>
    void ask_for_weights(Place<N> place) {
        if (place.slot < EARLY) early_weights[place] = place.load_columns(weight);
        else if (PARKED > 0 && N > 1) park(place.slot - EARLY, weight + place.column);
    }

    template <int N>
    Piece<Weight, N> weights_at(Place<N> place) {
        if (place.slot < EARLY) return early_weights[place];
        if constexpr (PARKED > 0 && N > 1) return Piece<Weight, N>::from(*parking(place.slot - EARLY));
        else return place.load_columns(weight);
    }

    template <typename Pieces>
    float lift(Pieces pieces) {
        return sum_over(pieces, [](auto in, int k) { return in[k] * in[k]; });
    }

    float finish(float squares) { return scale_of(squares, n, eps); }

    template <int N>
    void use(float scale, Place<N> place, Piece<T, N> in) {
        auto weights = weights_at(place);
        place.store(y, [&](int k) { return in[k] * scale * weights[k]; });
    }
};

ROW_KERNEL rms_norm(long long rows, long long n, const T* x, const Weight* weight, float eps, T* y) {
    Team team = join_team();
    Stage stage(team, rows, n);
    RmsNorm work = {stage.input(x), weight, stage.output(y), float(n), eps};
    stage.share.each_piece([&](auto place) { work.ask_for_weights(place); });
    stage.wait();
    reduce_then_use(work, team, stage.share);
    stage.flush(y);
}

#else

struct TwoSums {
    struct alignas(8) State { float squares, dot; };
    State identity() { return {0.0f, 0.0f}; }
    State combine(State a, State b) { return {a.squares + b.squares, a.dot + b.dot}; }
};

template <int N>
struct Sums { float of[N]; };

// With u = x * scale and g = dy * weight:  dx = scale * (g - u * mean(g * u)).
//
// The weight's gradient is the sum of dy * u down each column. A team takes many rows, in which each thread
// meets the same columns. With SUMS_COLUMNS it keeps their weights and their sums in registers too.
struct RmsNormBackward {
    using Op = TwoSums;
    template <int N> struct Both { Piece<T, N> dy, x; };
    struct Factors { float scale, mean; };
    const T *dy, *x;
    const Weight* weight;
    T* dx;
    float n, eps;
    Slots<Piece<Weight, CHUNK>, Piece<Weight, 1>> held_weights;
    Slots<Sums<CHUNK>, Sums<1>> sums;

    template <int N>
    Piece<Weight, N> weights_at(Place<N> place) {
        return SUMS_COLUMNS ? held_weights[place] : place.load_columns(weight);
    }

    template <int N>
    Both<N> load(Place<N> place) { return {place.load(dy), place.load(x)}; }

    template <typename Pieces>
    Op::State lift(Pieces pieces) {
        Op::State all = Op().identity();
        pieces([&](auto place, auto in) {
            auto weights = weights_at(place);
            Op::State state = Op().identity();
            for (int k = 0; k < place.SIZE; k++) {
                state.squares += in.x[k] * in.x[k];
                state.dot += in.dy[k] * weights[k] * in.x[k];
            }
            all = Op().combine(all, state);
        });
        return all;
    }

    Factors finish(Op::State state) {
        float scale = scale_of(state.squares, n, eps);
        return {scale, __fdividef(state.dot * scale, n)};
    }

    template <int N>
    void use(Factors row, Place<N> place, Both<N> in) {
        auto weights = weights_at(place);
        place.store(dx, [&](int k) {
            return row.scale * (in.dy[k] * weights[k] - (in.x[k] * row.scale) * row.mean);
        });
        add_to_sums(row.scale, place, in);
    }

    template <int N>
    void add_to_sums(float scale, Place<N> place, Both<N> in) {
        for (int k = 0; k < N; k++) sums[place].of[k] += in.dy[k] * (in.x[k] * scale);
    }

    void store_sums(const Share& share, float* partials) {
        share.each_piece([&](auto place) {
            place.store(partials, [&](int k) { return sums[place].of[k]; });
        });
    }
};

#if SUMS_COLUMNS

// Each team leaves a row of `partials`, for a second launch to add up. Nothing is atomic, so the bits repeat.
// Rows that are `teams` apart must be aligned alike.
ROW_KERNEL rms_norm_backward(long long rows, long long n, long long teams, const T* dy, const T* x,
                             const Weight* weight, float eps, T* dx, float* partials) {
    Team team = join_team();
    RmsNormBackward work = {dy, x, weight, dx, float(n), eps};
    Share first(team, team.index, rows, n);
    first.each_piece([&](auto place) { work.held_weights[place] = place.load_columns(weight); });
    for (long long done = 0; done < rows; done += teams)
        reduce_then_use(work, team, Share(team, done + team.index, rows, n));
    work.store_sums(first, partials);
}

#else

// Longer rows have a team each, which leaves only its scale. Then `column_sums` reads them again.
ROW_KERNEL rms_norm_backward(long long rows, long long n, const T* dy, const T* x, const Weight* weight,
                             float eps, T* dx, float* scales) {
    Team team = join_team();
    RmsNormBackward work = {dy, x, weight, dx, float(n), eps};
    auto row = reduce_then_use(work, team, Share(team, team.index, rows, n));
    if (team.member == 0) scales[team.index] = row.scale;
}

// These teams reduce nothing, so they can be as wide as the row: each is one line of the grid.
__global__ void column_sums(long long rows, long long n, const T* dy, const T* x, const float* scales,
                            float* partials) {
    Team team = {gridDim.x * blockDim.x, blockIdx.x * blockDim.x + threadIdx.x, blockIdx.y};
    RmsNormBackward work = {dy, x};
    for (long long row = team.index; row < rows; row += gridDim.y) {
        Share share(team, row, rows, n);
        Holding<RmsNormBackward> holding;
        float scale = scales[row];
        share.each_piece([&](auto place) { holding.load(work, place); });
        share.each_piece([&](auto place) { work.add_to_sums(scale, place, holding[place]); });
    }
    work.store_sums(Share(team, team.index, rows, n), partials);
}

#endif
#endif
