from course_kernels.grading.attempts import valid, wrong

ROUND_BARRIER = "__syncthreads();  // the round is over"
MAX_LOOP = "int stride = blockDim.x / 2; stride > 0; stride /= 2"
MAX_STEP = "if (t < stride) best[t] = fmaxf(best[t], best[t + stride]);"
SUM_STEP = "if (t + half < count) partial[t] += partial[t + half];"
REUSE_BARRIER = "__syncthreads();  // everyone has read the first sum"
SECOND = "float* high = low + blockDim.x;"
# The solution's own lines: the starter's copies of them have 32 for 33.
TILE, COPY, READ = "tile[32 * 33]", "tile[row * 33 + t]", "tile[t * 33 + column]"


def rows_apart(distance):
    return {text: text.replace("33", str(distance)) for text in (TILE, COPY, READ)}


ANSWERS = [
    wrong("tree_maxima", "pads with zero", {"-INFINITY": "0.0f"}, says="below every element"),
    wrong("tree_maxima", "pads with -1e9", {"-INFINITY": "-1e9f"}, says="below every element"),
    wrong("tree_maxima", "pads with infinity", {"-INFINITY": "INFINITY"}, says="below every element"),
    wrong("tree_maxima", "pads with FLT_MIN", {"-INFINITY": "1.17549435e-38f"}, says="below every element"),
    wrong(
        "tree_maxima",
        "no padding",
        {"best[t] = i < n ? x[i] : -INFINITY;": "if (i < n) best[t] = x[i];"},
        says="fill their places",
    ),
    wrong("tree_maxima", "no first barrier", {"__syncthreads();  // all are loaded": ""}, says="race"),
    wrong("tree_maxima", "no barrier in the loop", {ROUND_BARRIER: ""}, says="after every round"),
    wrong(
        "tree_maxima",
        "barrier in the branch",
        {
            MAX_STEP: "if (t < stride) { best[t] = fmaxf(best[t], best[t + stride]);",
            ROUND_BARRIER: "__syncthreads(); }",
        },
        says="outside the `if`",
    ),
    wrong("tree_maxima", "a round short", {"stride > 0": "stride > 1"}, says="Wrong result"),
    wrong(
        "tree_maxima",
        "strided",
        {
            MAX_LOOP: "int stride = 1; stride < blockDim.x; stride *= 2",
            MAX_STEP: "int k = 2*stride*t; if (k < blockDim.x) best[k] = fmaxf(best[k], best[k + stride]);",
        },
        says="bank conflicts",
    ),
    wrong(
        "tree_maxima",
        "one thread looks",
        {
            MAX_LOOP: "int k = 1; t == 0 && k < blockDim.x; k++",
            MAX_STEP: "best[0] = fmaxf(best[0], best[k]);",
            ROUND_BARRIER: "",
        },
        says="serial loop",
    ),
    valid("tree_maxima", "pads with a copy", {"i < n ? x[i] : -INFINITY": "x[min(i, n - 1)]"}),
    valid(
        "tree_maxima",
        "modulo",
        {MAX_LOOP: "int stride = 1; stride < blockDim.x; stride *= 2", "t < stride": "t % (2 * stride) == 0"},
    ),
    wrong(
        "any_block_sums",
        "rounds down",
        {"(count + 1) / 2": "count / 2", "t + half < count": "t < half"},
        says="has no partner",
    ),
    wrong("any_block_sums", "absent partner", {"t + half < count": "t < half"}, says="every partner exist"),
    wrong(
        "any_block_sums", "halves overlap", {"(count + 1) / 2": "count / 2"}, says="a target and a partner"
    ),
    wrong("any_block_sums", "small array", {"[1024]": "[256]"}, says="1,024 threads"),
    wrong("any_block_sums", "no barrier", {ROUND_BARRIER: ""}, says="race"),
    wrong("any_block_sums", "two barriers", {SUM_STEP: f"__syncthreads(); {SUM_STEP}"}, says="budget is 12"),
    wrong("any_block_sums", "one at a time", {"(count + 1) / 2": "count - 1"}, says="serial loop"),
    valid(
        "any_block_sums",
        "from a power of two",
        {"count = blockDim.x": "count = 1024", "t + half < count": "t < half && t + half < blockDim.x"},
    ),
    valid(
        "any_block_sums",
        "modulo",
        {
            "int count = blockDim.x; count > 1;": "int s = 1; s < blockDim.x; s *= 2",
            "int half = (count + 1) / 2;": "",
            SUM_STEP: "if (t % (2 * s) == 0 && t + s < blockDim.x) partial[t] += partial[t + s];",
            "count = half;": "",
        },
    ),
    wrong("scatter_shares", "as given", {REUSE_BARRIER: ""}, says="before the array is used again"),
    wrong("scatter_shares", "only the warp waits", {REUSE_BARRIER: "__syncwarp();"}, says="race"),
    wrong(
        "scatter_shares",
        "waits before the read",
        {REUSE_BARRIER: "", "return partial[0];": "__syncthreads(); return partial[0];"},
        says="race",
    ),
    wrong(
        "scatter_shares",
        "only thread 0 waits",
        {REUSE_BARRIER: "if (threadIdx.x == 0) __syncthreads();"},
        says="outside the `if`",
    ),
    wrong(
        "scatter_shares",
        "barriers everywhere",
        {"if (t < stride)": "__syncthreads(); if (t < stride)"},
        says="in the right place",
    ),
    valid(
        "scatter_shares",
        "a second array",
        {
            REUSE_BARRIER: "__shared__ float second[256];",
            "partial);\n    // ### STARTER: float mean": "second);\n    // ### STARTER: float mean",
        },
    ),
    valid(
        "scatter_shares",
        "waits inside the tree",
        {REUSE_BARRIER: "", "return partial[0];": "float sum = partial[0]; __syncthreads(); return sum;"},
    ),
    wrong("tile_row_sums", "as given", rows_apart(32), says="bank conflicts"),
    wrong("tile_row_sums", "even padding", rows_apart(34), says="bank conflicts"),
    wrong("tile_row_sums", "tile not enlarged", {TILE: "tile[32 * 32]"}, says="must be larger"),
    wrong("tile_row_sums", "copy not padded", {COPY: "tile[row * 32 + t]"}, says="must agree"),
    wrong(
        "tile_row_sums",
        "transposed tile",
        {COPY: "tile[t * 32 + row]", READ: "tile[column * 32 + t]"},
        says="bank conflicts",
    ),
    wrong("tile_row_sums", "reads x by rows", {READ: "x[(first + t) * 32 + column]"}, says="Keep the copy"),
    wrong(
        "tile_row_sums",
        "one thread has no conflicts",
        {"\n    if (t < rows) {": "\n    if (t == 0) for (; t < rows; t++) {"},
        says="one row",
    ),
    valid("tile_row_sums", "wraps around", rows_apart(32) | {READ: "tile[t * 32 + (column + t) % 32]"}),
    valid("tile_row_sums", "another odd distance", rows_apart(35)),
    valid(
        "any_block_sums",
        "dynamic shared memory",
        {"__shared__ float partial[1024]": "extern __shared__ float partial[]"},
    ),
    valid(
        "any_block_sums",
        "padded to 1024",
        {
            "for (int count = blockDim.x;": "for (int k = blockDim.x + t; k < 1024; k += blockDim.x) "
            "partial[k] = 0;\nfor (int count = blockDim.x;"
        },
    ),
    wrong("group_ranges", "counts floats", {"2 * 4 * group": "2 * group"}, says="counts bytes"),
    wrong("group_ranges", "room for one array", {"2 * 4 * group": "4 * group"}, says="both arrays"),
    wrong(
        "group_ranges", "two extern arrays", {SECOND: "extern __shared__ float high[];"}, says="same array"
    ),
    wrong("group_ranges", "a fixed array", {SECOND: "__shared__ float high[1024];"}, says="fixed size"),
    valid("group_ranges", "an index for a pointer", {SECOND: "float* high = &low[blockDim.x];"}),
    wrong(
        "group_ranges",
        "a capped grid",
        {"range_kernel[groups, group, 2 * 4": "range_kernel[min(groups, 65535), group, 2 * 4"},
        says="load at most",
    ),
    wrong("group_ranges", "arrays that overlap", {SECOND: "float* high = low + 1;"}, says="arrays overlap"),
]
