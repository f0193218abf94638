from course_kernels.grading.attempts import valid, wrong

IN_RANGE = "if (bin >= 0 && bin < 32) "
COLOUR_GRID = "ck.cdiv(len(x), 8192), 1024"
COLOUR_COUNT = "atomicAdd(&mine[256 * (i % 3) + x[i]], 1);"
CLEAR = "for (int k = threadIdx.x; k < BINS; k += blockDim.x) mine[k] = 0;"
CLEARED = "__syncthreads();  // every counter is clear"
TAIL = "if (first < n % 16) atomicAdd(&mine[x[n - 1 - first]], 1);"
BYTE = "(words[w] >> (8 * k)) & 0xff"
WIDE_GRID = "wide_kernel[blocks, 1024]"

ANSWERS = [
    wrong("bin_floats", "truncates", {"floorf(": "(int)("}, says="towards zero"),
    wrong("bin_floats", "no range test", {IN_RANGE: ""}, says="only bins 0 to 31"),
    wrong("bin_floats", "closed range", {"bin < 32": "bin <= 32"}, says="out-of-bounds"),
    wrong("bin_floats", "clamps", {IN_RANGE: "bin = fminf(fmaxf(bin, 0), 31);"}, says="Leave them out"),
    wrong("bin_floats", "ignores low", {"(x[i] - low)": "x[i]"}, says="start at `low`"),
    wrong("bin_floats", "plain add", {"atomicAdd(&out[(int)bin], 1)": "out[(int)bin]++"}, says="be atomic"),
    valid(
        "bin_floats", "tests x", {"floorf(": "(", IN_RANGE: "if (x[i] >= low && x[i] < low + 32 * width) "}
    ),
    wrong("colour_histogram", "planes", {"(i % 3)": "(i / pixels)"}, says="take turns"),
    wrong("colour_histogram", "a third", {"i < 3 * pixels": "i < pixels"}, says="3 * n bytes"),
    wrong(
        "colour_histogram", "bytes for pixels", {"counts, len(x)": "counts, x.numel()"}, says="len(x) pixels"
    ),
    wrong("colour_histogram", "not zeroed", {"torch.zeros": "torch.empty"}, says="not zeroed"),
    wrong("colour_histogram", "many blocks", {COLOUR_GRID: "ck.cdiv(len(x), 256), 256"}, says="fewer blocks"),
    wrong("colour_histogram", "one warp", {COLOUR_GRID: "1, 32"}, says="at most 256 pixels"),
    wrong(
        "colour_histogram",
        "global counters",
        {COLOUR_COUNT: COLOUR_COUNT.replace("mine", "counts")},
        says="does not count in shared memory",
    ),
    wrong(
        "colour_histogram",
        "merge overwrites",
        {"atomicAdd(&counts[bin], mine[bin])": "counts[bin] = mine[bin]"},
        says="merge with atomics",
    ),
    valid(
        "colour_histogram",
        "a pixel at a time",
        {
            "i < 3 * pixels": "i < pixels",
            COLOUR_COUNT: "for (int c = 0; c < 3; c++) atomicAdd(&mine[256 * c + x[3 * i + c]], 1);",
        },
    ),
    valid("colour_histogram", "256 pixels a thread", {COLOUR_GRID: "ck.cdiv(len(x), 256 * 32), 32"}),
    wrong("ten_bit_histogram", "only the barrier", {CLEAR: "mine[threadIdx.x] = 0;"}, says="Clear every bin"),
    wrong("ten_bit_histogram", "only the loop", {CLEARED: ""}, says="Clear, barrier"),
    wrong("ten_bit_histogram", "a warp's barrier", {CLEARED: "__syncwarp();"}, says="Clear, barrier"),
    wrong("ten_bit_histogram", "assumes 256", {"k += blockDim.x": "k += 256"}, says="block = 96"),
    wrong(
        "ten_bit_histogram",
        "global counters",
        {"atomicAdd(&mine[x[i]], 1)": "atomicAdd(&out[x[i]], 1)"},
        says="does not count in shared memory",
    ),
    valid(
        "ten_bit_histogram",
        "one warp clears",
        {CLEAR: "if (threadIdx.x < 32) for (int k = threadIdx.x; k < BINS; k += 32) mine[k] = 0;"},
    ),
    wrong("wide_histogram", "no tail", {TAIL: ""}, says="n % 16 bytes are not counted"),
    wrong(
        "wide_histogram", "a tail a block", {TAIL: TAIL.replace("first", "threadIdx.x")}, says="every block"
    ),
    wrong("wide_histogram", "not zeroed", {"out.zero_()": "pass"}, says="not zeroed"),
    wrong("wide_histogram", "no byte mask", {" & 0xff": ""}, says="out-of-bounds"),
    wrong(
        "wide_histogram",
        "signed bytes",
        {BYTE: "(signed char)(words[w] >> (8 * k))"},
        says="unsigned",
    ),
    wrong("wide_histogram", "many blocks", {WIDE_GRID: "wide_kernel[ck.cdiv(n, 4096), 256]"}, says="fewer"),
    wrong(
        "wide_histogram",
        "byte loads",
        {BYTE: "x[16 * i + 4 * w + k]"},
        says="loads move 1.0 bytes",
    ),
    wrong(
        "wide_histogram",
        "torch",
        {f"{WIDE_GRID}(x, out, n)": "out += torch.bincount(x, minlength=256)"},
        says="torch does not pass",
    ),
    valid("wide_histogram", "512 bytes a thread", {WIDE_GRID: "wide_kernel[ck.cdiv(n, 512 * 64), 64]"}),
    valid(
        "wide_histogram",
        "one thread has the tail",
        {TAIL: "if (first == 0) for (int j = n / 16 * 16; j < n; j++) atomicAdd(&counts[x[j]], 1);"},
    ),
    wrong(
        "colour_histogram",
        "signed bytes",
        {"const unsigned char* x": "const char* x"},
        says="A char is signed",
    ),
    valid("wide_histogram", "multiplies out by zero", {"out.zero_()": "out *= 0"}),
    wrong(
        "wide_histogram",
        "equal words taken for equal bytes",
        {
            "for (int w = 0;": "if (chunk.x == chunk.y && chunk.y == chunk.z "
            "&& chunk.z == chunk.w)\n"
            "atomicAdd(&mine[chunk.x & 255], 16); else for (int w = 0;"
        },
        says="repeating bytes",
    ),
    wrong(
        "colour_histogram",
        "16 bits of a count, in a fixed grid",
        {COLOUR_GRID: "12, 1024", "[bin], mine[bin])": "[bin], mine[bin] & 0xffff)"},
        says="with one colour",
    ),
]
