#include "logits.cuh"

constexpr long long IGNORED = -100;   // torch's ignore_index

// Any other target outside the row reads nothing, and makes the row's loss and gradient NaN.
inline bool is_column(long long target, long long n) { return 0 <= target && target < n; }

#if !BACKWARD

// `saved` is for the backward pass, and null if there will be none.
ROW_KERNEL cross_entropy(long long rows, long long n, const T* x, const long long* targets, T* losses,
                         float2* saved) {
    Team team = join_team();
    long long row = team.index;
    bool is_writer = team.member == 0 && row < rows;
    long long target = is_writer ? targets[row] : IGNORED;

    Stage stage(team, rows, n);
    OverLogits work = {stage.input(x)};
    stage.wait();
    Holding<OverLogits> holding;
    Normalizer normalizer = reduce_row(work, team, stage.share, holding);

    if (is_writer) {
        float logit = is_column(target, n) ? float(work.x[stage.share.start + target]) : NAN;
        losses[row] = T(target == IGNORED ? 0.0f : -normalizer.log_probability(logit));
        if (saved) saved[row] = {normalizer.shift, normalizer.scale};
    }
}

#else

// dx = dloss * (softmax(x), less 1 at the target). The forward pass has reduced the row, so only the use is
// left. Nobody waits for anybody, and a team can be any number of blocks, on any GPU.
ROW_KERNEL cross_entropy_backward(long long rows, long long n, const T* x, const long long* targets,
                                  const float2* saved, const T* dlosses, T* dx) {
    Team team = TEAM == WARP ? join_team() : join_blocks(gridDim.x / unsigned(rows));
    long long row = min(team.index, rows - 1);   // a team past the last row has no pieces
    long long target = targets[row];
    float dloss = float(dlosses[row]);
    float2 normalizer = saved[row];

    Stage stage(team, rows, n);
    OverLogits work = {stage.input(x)};
    stage.wait();
    Holding<OverLogits> holding;
    stage.share.each_piece([&](auto place) { holding.load(work, place); });

    if (!is_column(target, n)) dloss = target == IGNORED ? 0.0f : NAN;
    Normalizer scaled = {normalizer.x, normalizer.y * dloss};
    stage.share.each_piece([&](auto place) {
        Column offset = Column(target) - place.column;
        auto in = holding[place];
        auto gradient = [&](int k) { return scaled.probability(in[k]) - (k == offset ? dloss : 0.0f); };
        place.store(stage.output(dx), gradient);
    });
    stage.flush(dx);
}

#endif
