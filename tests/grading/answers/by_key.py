from course_kernels.grading.attempts import valid, wrong

NAN = "isnan(x[i]) ? 0xffffffff : __float_as_int(x[i])"
UNSIGNED = "else atomicMax((unsigned*)&out[keys[i]], (unsigned)bits);"
SIGNED = "if (bits >= 0) atomicMin((int*)&out[keys[i]], bits);"

# Without cooperative groups, whose header takes seconds to compile.
PRODUCT = """%%cuda
__global__ void product_by_key(const float* x, const int* keys, float* out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x, key = i < n ? keys[i] : -1;
    float mine = i < n ? x[i] : 1, factor = 1;
    unsigned peers = __match_any_sync(~0u, key);
    for (int lane = 0; lane < 32; lane++) {
        float theirs = __shfl_sync(~0u, mine, lane);
        if (peers >> lane & 1) factor *= theirs;
    }
    if (key < 0 || threadIdx.x % 32 != __ffs(peers) - 1) return;
    int* place = (int*)&out[key];
    int found = *place, seen;
    do {
        seen = found;
        found = atomicCAS(place, seen, __float_as_int(__int_as_float(seen) * factor));
    } while (found != seen);
}"""
GAPS = """%%cuda
__global__ void find_offsets(const int* keys, int* out, int n, int segments) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i > n) return;
    int before = i > 0 ? keys[i - 1] : -1, after = i < n ? keys[i] : segments;
    for (int s = before + 1; s <= after; s++) out[s] = i;
}"""
SPREADS = """%%cuda
__global__ void segment_spreads(const float* x, const int* offsets, float* out, int segments) {
    int s = (blockIdx.x * blockDim.x + threadIdx.x) / 8, rank = threadIdx.x % 8;
    int start = offsets[min(s, segments)], end = offsets[min(s + 1, segments)];
    float high = -INFINITY, low = INFINITY;
    for (int i = start + rank; i < end; i += 8) high = fmaxf(high, x[i]), low = fminf(low, x[i]);
    for (int d = 4; d > 0; d /= 2) {
        high = fmaxf(high, __shfl_xor_sync(~0u, high, d));
        low = fminf(low, __shfl_xor_sync(~0u, low, d));
    }
    if (rank == 0 && s < segments) out[s] = start < end ? high - low : 0;
}"""
ONE_SEARCH = """%%cuda
__global__ void even_shares(const float* x, const int* offsets, float* out, int n, int segments) {
    int first = 16 * (blockIdx.x * blockDim.x + threadIdx.x), s = 0;
    if (first >= n) return;
    for (int step = 1 << 30; step > 0; step /= 2)
        if (step < segments - s && offsets[s + step] <= first) s += step;
    float sum = 0;
    for (int i = first; i < min(first + 16, n); i++) {
        if (i >= offsets[s + 1]) {
            atomicAdd(&out[s], sum);
            sum = 0;
            while (i >= offsets[s + 1]) s++;
        }
        sum += x[i];
    }
    atomicAdd(&out[s], sum);
}"""


def edited(cell, old, new):
    assert cell.count(old) == 1
    return cell.replace(old, new)


ANSWERS = [
    wrong("lowest_by_key", "signed only", {"if (bits >= 0) ": "", UNSIGNED: ""}, says="run backwards"),
    wrong("lowest_by_key", "asks the float", {"bits >= 0": "x[i] >= 0"}, says="-0.0 has beaten"),
    wrong("lowest_by_key", "NaNs as they come", {NAN: "__float_as_int(x[i])"}, says="A NaN is lost"),
    wrong("lowest_by_key", "the maximum's NaN", {"0xffffffff": "0x7fffffff"}, says="A NaN is lost"),
    wrong(
        "lowest_by_key",
        "looks and stores",
        {SIGNED: "if (x[i] < out[keys[i]]) out[keys[i]] = x[i];", UNSIGNED: ""},
        says="both compare and store",
    ),
    valid("lowest_by_key", "another NaN", {"0xffffffff": "0xffc00000", "bits >= 0": "!(bits >> 31)"}),
    valid("product_by_key", "a match and shuffles", PRODUCT),
    wrong(
        "product_by_key", "one try", edited(PRODUCT, "(found != seen)", "(false)"), says="until it succeeds"
    ),
    wrong(
        "product_by_key",
        "compares floats",
        edited(PRODUCT, "found != seen", "__int_as_float(found) != __int_as_float(seen)"),
        says="no NaN equals itself",
    ),
    wrong(
        "product_by_key",
        "every lane swaps",
        edited(PRODUCT, " || threadIdx.x % 32 != __ffs(peers) - 1) return;", ") return; factor = mine;"),
        says="one lane swap for all",
    ),
    wrong(
        "product_by_key",
        "a leader with no atomic",
        edited(PRODUCT, "int* place", "out[key] *= factor; return; int* place"),
        says="even a leader",
    ),
    valid("find_offsets", "a thread for each gap", GAPS),
    wrong(
        "find_offsets",
        "skips the empty ones",
        edited(GAPS, "for (int s = before + 1; s <= after; s++) out[s]", "if (before < after) out[after]"),
        says="Empty segments have one",
    ),
    wrong("find_offsets", "no last offset", {"s > segments": "s >= segments"}, says="the end of the last"),
    wrong("find_offsets", "ends", {"keys[middle] < s": "keys[middle] <= s"}, says="the segments' ends"),
    wrong("find_offsets", "walks", {"low + (high - low) / 2": "low"}, says="Halve the range"),
    valid("segment_spreads", "shuffles by hand", SPREADS),
    wrong(
        "segment_spreads",
        "no test for empty",
        edited(SPREADS, "start < end ? high - low : 0", "high - low"),
        says="It must give 0",
    ),
    wrong("segment_spreads", "starts at 0", edited(SPREADS, "-INFINITY", "0"), says="starting value"),
    wrong("segment_spreads", "starts at 1e30", edited(SPREADS, "= INFINITY", "= 1e30f"), says="huge values"),
    wrong(
        "segment_spreads",
        "every lane reads it all",
        edited(SPREADS, "start + rank; i < end; i += 8", "start; i < end; i++"),
        says="all eight lanes share",
    ),
    wrong(
        "segment_spreads",
        "a cap on the length",
        edited(SPREADS, "i < end; i += 8", "i < min(end, start + 1024); i += 8"),
        says="one long segment",
    ),
    valid("even_shares", "one search, then steps", ONE_SEARCH),
    wrong(
        "even_shares",
        "the next segment is s + 1",
        edited(ONE_SEARCH, "while (i >= offsets[s + 1]) s++;", "s++;"),
        says="several further on",
    ),
    wrong("even_shares", "stores", {"atomicAdd(&out[s], sum)": "out[s] = sum"}, says="add with atomics"),
    wrong(
        "even_shares",
        "a long last share",
        edited(ONE_SEARCH, "min(first + 16, n)", "first + 16"),
        says="last share may be short",
    ),
    wrong(
        "even_shares",
        "an atomic for each value",
        {"sum += x[i];": "atomicAdd(&out[s], x[i]);"},
        says="Add up in a register",
    ),
    wrong(
        "even_shares",
        "walks the offsets",
        edited(ONE_SEARCH, "step = 1 << 30; step > 0; step /= 2", "step = 1; offsets[s + 1] <= first;"),
        says="by halving",
    ),
    wrong(
        "even_shares",
        "16 bits for a segment",
        {"&out[s], sum);\n    }": "&out[(unsigned short)s], sum);\n    }"},
        says="n = 66001",
    ),
    wrong(
        "lowest_by_key",
        "one kind of NaN",
        {"isnan(x[i]) ?": "(__float_as_int(x[i]) & 0x7fffffff) == 0x7fc00000 ?"},
        says="A NaN is lost",
    ),
    wrong(
        "product_by_key",
        "16 bits of the key",
        PRODUCT.replace("(~0u, key)", "(~0u, (short)key)"),
        says="low bits",
    ),
    wrong(
        "find_offsets",
        "24 steps",
        {"while (low < high)": "for (int step = 0; step < 24 && low < high; step++)"},
        says="millions of keys",
    ),
    wrong(
        "product_by_key",
        "a high cap on the tries",
        edited(PRODUCT, "(found != seen)", "(found != seen && ++i < 100000)"),
        says="a swap may fail",
    ),
    wrong("find_offsets", "compares floats", {"] < s": "] < (float)s"}, says="keys in the millions"),
    wrong(
        "product_by_key",
        "24 bits of the key",
        edited(PRODUCT, "(~0u, key)", "(~0u, key << 8)"),
        says="keys in the millions",
    ),
    wrong(
        "segment_spreads",
        "a high cap on the length",
        edited(SPREADS, "i < end;", "i < min(end, start + (1 << 22));"),
        says="one segment of millions",
    ),
    wrong(
        "even_shares",
        "24 bits of an offset",
        {"offsets[middle] <= i": "(offsets[middle] & 0xffffff) <= i"},
        says="offsets in the millions",
    ),
    wrong(
        "even_shares",
        "20 steps",
        {"while (after - s > 1)": "for (int step = 0; step < 20 && after - s > 1; step++)"},
        says="would never leave this loop",
    ),
    wrong(
        "segment_spreads",
        "infinite is empty",
        SPREADS.replace("start < end ?", "isfinite(high - low) ?"),
        says="spreads that overflow",
    ),
    wrong(
        "segment_spreads",
        "a length in 16 bits",
        SPREADS.replace("i < end;", "i < start + (end - start) % 65536;"),
        says="n = 66001",
    ),
    wrong(
        "even_shares",
        "differences of running sums",
        {
            "while (i < end) {": "float sum = 0.0f;\nwhile (i < end) {",
            "        float sum = 0.0f;": "float before = sum;",
            "&out[s], sum)": "&out[s], sum - before)",
        },
        says="huge segments beside small ones",
    ),
]
