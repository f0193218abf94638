// "Reduce a row, then use the result", once for every row kernel.
//
// plans.py puts these first: ck.reduce's operators, the element type T, an integer type Column that can
// count a row, and the constants in capitals. A kernel brings its Work, which knows nothing of threads:
//
//   Op                           the operator, for its identity and its combine, which must commute
//   load(place)                  reads what lies there, from one tensor or several
//   lift(pieces)                 the state of a thread's pieces; pieces(f) calls f(place, loaded) for each
//   finish(state)                the result, from the whole row's state
//   use(result, place, loaded)   writes what belongs there
//
// A row that fits its team's registers is HELD, and so read once. A longer one passes through them a tile
// at a time, and all but the last tile are read again.
#pragma once
#include "pieces.cuh"
#include "team.cuh"

#define ROW_KERNEL __global__ void __launch_bounds__(MOST_THREADS)

// A ragged row has a head and a tail, with at most RAGGED elements in all. A thread gets this many of them.
constexpr int ENDS = RAGGED ? (RAGGED + LANES - 1) / LANES : 1;

// Which pieces of a row are this thread's. Of a tile, each warp takes an unbroken stretch, and its lanes
// take neighbouring chunks. The tensors start on a 16-byte boundary, so a row lies alike in all of them.
struct Share {
    long long start;
    Column chunks, first, tile;   // all count chunks: the row's, where mine begin, and a tile's
    int head, ragged, member;     // elements before the first chunk, and outside all chunks

    Share(const Team& team, long long row, long long rows, Column n) : start(row * n), member(team.member) {
        if (row >= rows) n = 0;
        head = RAGGED ? min(n, Column(size_t(-start) % CHUNK)) : 0;
        chunks = size_t(n - head) / CHUNK;
        ragged = RAGGED ? n - chunks * CHUNK : 0;
        first = team.member / LANES * LANES * LOADS + team.member % LANES;
        tile = team.size * LOADS;
    }

    // Visits my chunks of one tile, of which the first is `from`.
    template <typename Visit>
    void each_chunk(Column from, Visit visit, Read read = PLAIN) const {
        Column column = head + from * CHUNK;
        long long index = start + column;
        int left = min(chunks - from, Column(LANES * LOADS));
        auto place = [&](int k) {
            return Place<CHUNK>{index + k * LANES * CHUNK, column + k * LANES * CHUNK, k, read};
        };
        // With no test between them, the chunks' work overlaps. Long rows have few warps to hide a wait.
        if ((TEAM == CLUSTER || (TEAM == BLOCK && !HELD)) && (LOADS - 1) * LANES < left) {
#pragma unroll
            for (int k = 0; k < LOADS; k++) visit(place(k));
        } else {
#pragma unroll
            for (int k = 0; k < LOADS; k++)
                if (k * LANES < left) visit(place(k));
        }
    }

    template <typename Visit>
    void each_end(Visit visit) const {
#pragma unroll
        for (int k = 0; k < ENDS; k++) {
            int end = member + k * LANES;
            Column column = end < head ? end : end + chunks * CHUNK;
            if (RAGGED && end < ragged) visit(Place<1>{start + column, column, k});
        }
    }

    // Of a row that is HELD.
    template <typename Visit>
    void each_piece(Visit visit) const {
        each_chunk(first, visit);
        each_end(visit);
    }
};

// Registers for each of a thread's pieces.
template <typename ForChunk, typename ForEnd>
struct Slots {
    ForChunk chunks[LOADS] = {};
    ForEnd ends[ENDS] = {};

    ForChunk& operator[](Place<CHUNK> place) { return chunks[place.slot]; }
    ForEnd& operator[](Place<1> place) { return ends[place.slot]; }
};

// What a thread has loaded: its ends of the row, and its chunks of one tile. The first chunks are parked,
// if the row is so long that registers alone would leave an SM room for too few blocks.
template <typename Work>
struct Holding {
    static constexpr int IN_SHARED = PARKS_WEIGHTS ? 0 : PARKED;
    Slots<decltype(Work().load(Place<CHUNK>())), decltype(Work().load(Place<1>()))> registers;
    Column from;

    template <int N>
    void load(Work& work, Place<N> place) {
        if constexpr (IN_SHARED > 0 && N > 1)
            if (place.slot < IN_SHARED) return park(place.slot, work.x + place.index);
        registers[place] = work.load(place);
    }

    template <int N>
    auto operator[](Place<N> place) {
        if constexpr (IN_SHARED > 0 && N > 1)
            if (place.slot < IN_SHARED) return Piece<T, N>::from(*parking(place.slot));
        return registers[place];
    }
};

// For a lift: the sum of term(loaded, k) over all elements. Each piece has a sum of its own, so that a
// thread does not wait for every addition in turn.
template <typename Pieces, typename Term>
float sum_over(Pieces pieces, Term term) {
    float all = 0.0f;
    pieces([&](auto place, auto in) {
        float sum = term(in, 0);
        for (int k = 1; k < place.SIZE; k++) sum += term(in, k);
        all += sum;
    });
    return all;
}

// The thread's step: the state of its own pieces. It ends up holding the last tile.
template <typename Work>
auto thread_step(Work& work, const Share& share, Holding<Work>& holding) {
    typename Work::Op op;
    auto state = op.identity();
    auto load = [&](auto place) { holding.load(work, place); };
    auto loaded = [&](auto visit) { return [&, visit](auto place) { visit(place, holding[place]); }; };
    auto tile = [&](auto visit) { share.each_chunk(holding.from, loaded(visit)); };
    auto ends = [&](auto visit) { share.each_end(loaded(visit)); };

#pragma unroll 1
    for (holding.from = share.first;; holding.from += share.tile) {
        share.each_chunk(holding.from, load);   // all are on their way before any is waited for
        // The ends come last, since the compiler converts each at once, and so waits for it.
        if (holding.from == share.first) share.each_end(load);
        if constexpr (PARKED > 0) finish_copies();
        // Otherwise the compiler would join each of so few loads to its use, and take them in turn.
        if constexpr (HELD && LOADS <= 2) __syncwarp();
        if constexpr (HELD) return work.lift([&](auto visit) { share.each_piece(loaded(visit)); });
        state = op.combine(state, work.lift(tile));
        if (holding.from + share.tile >= share.chunks) break;
    }
    return RAGGED ? op.combine(state, work.lift(ends)) : state;
}

// Every thread of the team gets the row's result.
template <typename Work>
auto reduce_row(Work& work, Team& team, const Share& share, Holding<Work>& holding) {
    return work.finish(team.reduce<typename Work::Op>(thread_step(work, share, holding)));
}

template <typename Work>
auto reduce_then_use(Work& work, Team& team, const Share& share) {
    Holding<Work> holding;
    auto result = reduce_row(work, team, share, holding);
    auto load = [&](auto place) { holding.load(work, place); };
    auto use = [&](auto place) { work.use(result, place, holding[place]); };

#pragma unroll 1
    while (true) {   // backwards, since the tiles that were read last are the likeliest to be in the cache
        share.each_chunk(holding.from, use);
        holding.from -= share.tile;
        if (HELD || holding.from < 0) break;
        share.each_chunk(holding.from, load, LAST);
    }
    share.each_end(use);
    return result;
}
