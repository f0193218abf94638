// From sm_90 on, an SM has a copy engine that stores a whole tile by itself. Threads' own stores would
// queue up in front of the loads with which the SM's other blocks read their notes.
#pragma once
#include "staging.cuh"

// Stores what the block's threads have written to `shared`. All threads must call.
template <typename E>
void store_in_bulk(E* global, const E* shared, int count) {
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");   // lets the engine see this thread's writes
    __syncthreads();
    if (size_t(global) % 16 != size_t(shared) % 16) return move_flat<THREADS>(global, shared, count, Store());

    Chunked<E> parts(shared, count);
    if (threadIdx.x < parts.ragged) {
        int i = parts.ragged_index(threadIdx.x);
        global[i] = shared[i];
    }
    if (threadIdx.x == 0 && parts.count > 0) {
        unsigned from = __cvta_generic_to_shared(parts.chunks);
        unsigned long long hint;   // that of Store
        asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(hint));
        asm volatile("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [%0], [%1], %2, %3;"
                     ::"l"(global + parts.head), "r"(from), "r"(16 * int(parts.count)), "l"(hint) : "memory");
        asm volatile("cp.async.bulk.commit_group;" ::: "memory");
        asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory");   // shared memory goes with the block
    }
}
