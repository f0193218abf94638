// The floor for a reduction: read every byte once and do next to nothing with it.
constexpr int IN_FLIGHT = 4;

__global__ void read_only(const unsigned char* bytes, long long vector_count, unsigned unlikely, int* sink) {
    const uint4* vectors = reinterpret_cast<const uint4*>(bytes);
    long long stride = (long long)gridDim.x * blockDim.x;
    unsigned folded = 0;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < vector_count; i += IN_FLIGHT * stride) {
        uint4 loaded[IN_FLIGHT] = {};
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++)
            if (i + k * stride < vector_count) loaded[k] = __ldcs(vectors + i + k * stride);
#pragma unroll
        for (int k = 0; k < IN_FLIGHT; k++) folded ^= loaded[k].x ^ loaded[k].y ^ loaded[k].z ^ loaded[k].w;
    }
    // Almost never true, but the compiler cannot know that, so it has to keep every load.
    if (folded == unlikely) atomicAdd(sink, 1);
}
