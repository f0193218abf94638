// From memory to floats and back, a piece of a row at a time. A piece is a chunk of 16 bytes, or one
// element of a ragged end.
#pragma once
#include "blocks.cuh"

constexpr int CHUNK = Chunk<T>::SIZE;

// How the elements of a type lie in 32-bit words: `get` reads element k, and `make` builds word k.
// `max` compares two words element by element, and LOWEST is a word of minus infinities.
template <typename Element>
struct Words {
    static constexpr unsigned LOWEST = 0xff800000;
    static float get(const unsigned* words, int k) { return __uint_as_float(words[k]); }
    static unsigned make(const float* values, int k) { return __float_as_uint(values[k]); }
    static unsigned max(unsigned a, unsigned b) { return __float_as_uint(fmaxf(get(&a, 0), get(&b, 0))); }
};

#ifdef __CUDA_FP16_H__
template <>
struct Words<__half> {
    static constexpr unsigned LOWEST = 0xfc00fc00;
    static float get(const unsigned* words, int k) {
        __half2 pair = reinterpret_cast<const __half2&>(words[k / 2]);
        return k % 2 == 0 ? __low2float(pair) : __high2float(pair);
    }
    static unsigned make(const float* values, int k) {
        __half2 pair = __floats2half2_rn(values[2 * k], values[2 * k + 1]);
        return reinterpret_cast<unsigned&>(pair);
    }
    static unsigned max(unsigned a, unsigned b) {
        auto pair = __hmax2(reinterpret_cast<__half2&>(a), reinterpret_cast<__half2&>(b));
        return reinterpret_cast<unsigned&>(pair);
    }
};
#endif

#ifdef __CUDA_BF16_H__
template <>
struct Words<__nv_bfloat16> {
    static constexpr unsigned LOWEST = 0xff80ff80;
    static float get(const unsigned* words, int k) {   // a bfloat16 is the upper half of a float
        return __uint_as_float(k % 2 == 0 ? words[k / 2] << 16 : words[k / 2] & 0xffff0000);
    }
    static unsigned make(const float* values, int k) {
        __nv_bfloat162 pair = __floats2bfloat162_rn(values[2 * k], values[2 * k + 1]);
        return reinterpret_cast<unsigned&>(pair);
    }
    static unsigned max(unsigned a, unsigned b) {
        auto pair = __hmax2(reinterpret_cast<__nv_bfloat162&>(a), reinterpret_cast<__nv_bfloat162&>(b));
        return reinterpret_cast<unsigned&>(pair);
    }
};
#endif

// What the caches are told: nothing, that these bytes will not be read again, or that they never change.
enum Read { PLAIN, LAST, SHARED_BY_ROWS };

// N neighbouring elements. They stay packed until used, so a register holds two of a 16-bit type.
template <typename Element, int N>
struct Piece {
    static constexpr int WORDS = (N * sizeof(Element) + 3) / 4;
    unsigned words[WORDS];

    float operator[](int k) const { return Words<Element>::get(words, k); }

    static Piece from(uint4 bits) { return {bits.x, bits.y, bits.z, bits.w}; }

    // From an address that is a multiple of the piece's size.
    static Piece aligned(const Element* address, Read read) {
        if constexpr (N == 1) {
            if constexpr (sizeof(Element) == 4) return {*reinterpret_cast<const unsigned*>(address)};
            else return {*reinterpret_cast<const unsigned short*>(address)};
        } else {
            Piece piece;
            for (int k = 0; k < WORDS / 4; k++) {
                auto from = reinterpret_cast<const uint4*>(address) + k;
                uint4 bits = read == LAST ? __ldlu(from) : read == SHARED_BY_ROWS ? __ldg(from) : *from;
                memcpy(piece.words + 4 * k, &bits, 16);
            }
            return piece;
        }
    }

    // From any address, a word at a time. No byte past the piece is read.
    static Piece anywhere(const Element* address) {
        Piece piece;
        auto halves = reinterpret_cast<const unsigned short*>(address);
        int odd = reinterpret_cast<size_t>(address) / 2 % 2;   // if so, each pair lies across two words
        auto words = reinterpret_cast<const unsigned*>(halves - odd);
        if constexpr (sizeof(Element) == 4) {
            for (int k = 0; k < N; k++)
                piece.words[k] = __ldg(reinterpret_cast<const unsigned*>(address) + k);
        } else if constexpr (N == 1) {
            piece.words[0] = __ldg(halves);
        } else {
            unsigned found[WORDS + 1];
            for (int k = 0; k < WORDS; k++) found[k] = __ldg(words + k);
            found[WORDS] = __ldg(halves + N - 1);
            for (int k = 0; k < WORDS; k++)
                piece.words[k] = __funnelshift_r(found[k], found[k + 1], 16 * odd);
        }
        return piece;
    }
};

extern __shared__ uint4 parked[];

// Copies a chunk to shared memory, from sm_80 on without passing through a register.
inline void start_copy(uint4* shared, const uint4* global) {
#if __CUDA_ARCH__ >= 800
    unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(global) : "memory");
#else
    *shared = *global;
#endif
}

inline void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// A thread's room in shared memory for PARKED chunks, which it has no registers for.
inline uint4* parking(int slot) {
    return &parked[32 * (threadIdx.x / 32 * PARKED + slot) + threadIdx.x % 32];
}

template <typename Element>
void park(int slot, const Element* chunk) {
    start_copy(parking(slot), reinterpret_cast<const uint4*>(chunk));
}

// Where a piece of N elements lies.
template <int N>
struct Place {
    static constexpr int SIZE = N;
    long long index;   // in a tensor of rows
    Column column;     // in its row
    int slot;          // among the pieces of this size that its thread holds
    Read read;

    template <typename Element>
    auto load(const Element* rows) const { return Piece<Element, N>::aligned(rows + index, read); }

    // From a vector that all rows share. Where a row starts off a boundary, their chunks do not line up.
    template <typename Element>
    auto load_columns(const Element* vector) const {
        if (RAGGED) return Piece<Element, N>::anywhere(vector + column);
        return Piece<Element, N>::aligned(vector + column, SHARED_BY_ROWS);
    }

    // Stores value(0), value(1), ...
    template <typename Element, typename Function>
    void store(Element* rows, Function value) const {
        float values[N];
        for (int k = 0; k < N; k++) values[k] = value(k);
        if constexpr (N == 1) {
            rows[index] = Element(values[0]);
        } else {
            unsigned words[Piece<Element, N>::WORDS];
            for (int k = 0; k < sizeof(words) / 4; k++) words[k] = Words<Element>::make(values, k);
            for (int k = 0; k < sizeof(words) / 4; k += 4) {
                uint4 bits = {words[k], words[k + 1], words[k + 2], words[k + 3]};
                auto to = reinterpret_cast<uint4*>(rows + index) + k / 4;
                if constexpr (STAGED) *to = bits;
                else __stwb(to, bits);
            }
        }
    }
};
