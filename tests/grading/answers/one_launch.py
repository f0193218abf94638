from course_kernels.grading.attempts import valid, wrong

FIRST_PAIR = "if (first < n) { next_a = a[first]; next_b = b[first]; }"
NEXT_PAIR = "if (i + stride < n) { next_a = a[i + stride]; next_b = b[i + stride]; }"
COUNT = "atomicAdd(&mine[__popc(flipped)], 1);"
ALL_ADDED = "__syncthreads();   // all have added"
GATE_OPEN = "__syncthreads();   // all have counted, and the gate is open"

ANSWERS = [
    wrong("flipped_bits", "one load too far", {"if (i + stride < n) ": ""}, says="test of its own"),
    wrong("flipped_bits", "counts first", {NEXT_PAIR: "", COUNT: COUNT + NEXT_PAIR}, says="for the next"),
    wrong(
        "flipped_bits",
        "clears first",
        {FIRST_PAIR: "", "#pragma unroll 1": f"{FIRST_PAIR}\n#pragma unroll 1"},
        says="the first barrier",
    ),
    valid(
        "flipped_bits",
        "clamps the index",
        {NEXT_PAIR: "int j = min(i + stride, n - 1); next_a = a[j]; next_b = b[j];"},
    ),
    wrong("ten_bit_replicas", "four replicas", {"COPIES = 8": "COPIES = 4"}, says="more replicas"),
    wrong(
        "ten_bit_replicas",
        "one a warp",
        {"threadIdx.x % COPIES": "threadIdx.x / 32 % 8"},
        says="more replicas",
    ),
    wrong("ten_bit_replicas", "no tail", {"first < n % 8": "false"}, says="n % 8"),
    valid("ten_bit_replicas", "as many as fit", {"COPIES = 8": "COPIES = 12"}),
    wrong("last_block_counts", "no barrier", {ALL_ADDED: ""}, says="before its block's ticket"),
    wrong("last_block_counts", "totals kept", {"totals[bin] = 0;": ""}, says="leaves counts in totals"),
    wrong("last_block_counts", "tickets kept", {"*tickets = 0;": ";"}, says="*tickets at 0"),
    valid(
        "last_block_counts",
        "exchanges",
        {"out[bin] = totals[bin];": "out[bin] = atomicExch(&totals[bin], 0);", "totals[bin] = 0;": ""},
    ),
    wrong("gated_counts", "opens early", {"__syncthreads();   // all the zeros": "//"}, says="what joins"),
    wrong(
        "gated_counts",
        "one thread waits",
        {GATE_OPEN: "", "atomicAdd(&mine[x[i]], 1);": "atomicAdd(&mine[x[i]], 1); __syncthreads();"},
        says="what joins",
    ),
    wrong(
        "gated_counts",
        "a ticket in 24 bits",
        {"ticket + gridDim.x": "(ticket + gridDim.x) % (1 << 24)"},
        says="earlier_blocks = 33554433",
    ),
    wrong("gated_counts", "left open", {"ticket + gridDim.x": "1 << 30"}, says="must both grow"),
    wrong(
        "ten_bit_replicas", "a short total", {"int total = 0": "unsigned short total = 0"}, says="n = 200007"
    ),
    wrong(
        "gated_counts",
        "a used gate is open",
        {"{\n        while (*open_below <= ticket)": "{ while (*open_below == 0)"},
        says="not wait",
    ),
    wrong(
        "flipped_bits",
        "zeros mean no pair",
        {
            "unsigned flipped = next_a ^ next_b;": "unsigned flipped = next_a ^ next_b;"
            "unsigned any = next_a | next_b;",
            "atomicAdd(&mine[__popc": "if (any) atomicAdd(&mine[__popc",
        },
        says="equal or opposite",
    ),
    wrong(
        "flipped_bits",
        "a thread a bin",
        {"bin += blockDim.x) atomicAdd": "bin += 64) atomicAdd"},
        says="block = 32",
    ),
    wrong(
        "ten_bit_replicas",
        "16 bits a replica",
        {"total += copies[bin][k]": "total += copies[bin][k] & 0xffff"},
        says="picture = blank",
    ),
    wrong(
        "last_block_counts",
        "through a float",
        {"out[bin] = totals[bin]": "out[bin] = (float)totals[bin]"},
        says="passes a count",
    ),
    wrong(
        "gated_counts",
        "gives up waiting",
        {
            "{\n        while (*open_below <= ticket)": "{ for (int k = 0; k < 1000000 && "
            "*open_below <= ticket; k++)"
        },
        says="not wait",
    ),
    wrong(
        "gated_counts",
        "all wait, most with ticket 0",
        {"if (keeper) {\n        while": "__syncthreads(); { while", GATE_OPEN: ""},
        says="not wait in all its threads",
    ),
    wrong(
        "last_block_counts",
        "a total in 24 bits",
        {"= totals[bin];": "= totals[bin] & 0xffffff;"},
        says="24 bits",
    ),
]
