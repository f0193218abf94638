from course_kernels.grading.attempts import valid, wrong

FILL = "min(ck.cdiv(n, 256), gpu.sm_count * (gpu.threads_per_sm // 256))"
SECOND_PASS = "max_blocks[1, 256](partials, out, blocks)"
STORE = "partials[blockIdx.x] = sum;"
FENCE = "__threadfence();   // the partial sum, then the ticket"
PLAIN_TICKET = {"atomicInc(tickets, gridDim.x - 1)": "atomicAdd(tickets, 1)"}
ADD = "atomicAdd(total, sum);\n}"
DIVIDE = "divide_kernel[blocks, 256](x, total, out, n)"

ANSWERS = [
    wrong(
        "shares_of_total",
        "a fence for a barrier",
        {
            "float* total, int n": "float* total, float* out, int n",
            ADD: "atomicAdd(total, sum); __threadfence(); if (i < n) out[i] = x[i] / *total; }",
            "(x, total, n)": "(x, total, out, n)",
            DIVIDE: "",
        },
        says="until every block",
    ),
    wrong("shares_of_total", "total not zeroed", {"torch.zeros(1,": "torch.empty(1,"}, says="Wrong result"),
    wrong("shares_of_total", "torch divides", {DIVIDE: "out = x / total"}, says="torch"),
    wrong(
        "shares_of_total",
        "an atomic a thread",
        {ADD: "{} if (i < n) atomicAdd(total, x[i]); }"},
        says="global atomics per warp",
    ),
    valid("shares_of_total", "a reciprocal", {"x[i] / *total;\n}": "x[i] * (1.0f / *total); }"}),
    wrong("two_pass_max", "starts at zero", {"best = -INFINITY": "best = 0"}, says="your starting value"),
    wrong("two_pass_max", "spare lanes bring zero", {": -INFINITY": ": 0.0f"}, says="your starting value"),
    wrong("two_pass_max", "one pass", {SECOND_PASS: "out = partials[:1]"}, says="n = 257"),
    wrong("two_pass_max", "torch finishes", {SECOND_PASS: "out = partials.max()"}, says="torch"),
    wrong("two_pass_max", "wrong count", {"out, blocks)": "out, n)"}, says="out-of-bounds"),
    wrong("two_pass_max", "tiny grid", {FILL: "4", "[blocks, 256]": "[4, 32]"}, says="budget is 128"),
    wrong(
        "two_pass_max",
        "one big block",
        {FILL: "1", "[blocks, 256]": "[1, 1024]"},
        says="fewer blocks than SMs",
    ),
    valid("two_pass_max", "a thread each", {FILL: "ck.cdiv(n, 256)"}),
    valid("two_pass_max", "starts at an element", {"best = -INFINITY": "best = x[0]"}),
    wrong("last_block_mean", "no reset", PLAIN_TICKET, says="does not leave *tickets at 0"),
    wrong(
        "last_block_mean",
        "fence first",
        {f"{STORE}\n        {FENCE}": "__threadfence();" + STORE},
        says="race",
    ),
    wrong("last_block_mean", "block fence", {FENCE: "__threadfence_block();"}, says="race"),
    wrong("last_block_mean", "wraps late", {"(tickets, gridDim.x - 1)": "(tickets, gridDim.x)"}, says="at 0"),
    wrong(
        "last_block_mean",
        "highest index",
        {"atomicInc(tickets, gridDim.x - 1)": "blockIdx.x"},
        says="take a ticket",
    ),
    valid(
        "last_block_mean", "plain reset", PLAIN_TICKET, {"*out = sum / n;": "*out = sum / n, *tickets = 0;"}
    ),
    valid(
        "last_block_mean",
        "atomic reset",
        PLAIN_TICKET,
        {"*out = sum / n;": "*out = sum / n, atomicExch(tickets, 0);"},
    ),
    wrong(
        "last_block_mean",
        "no reader's fence",
        {"  if (last) __threadfence();\n    }": "}"},
        says="__threadfence() too",
    ),
    wrong(
        "last_block_mean",
        "a shuffle for the barrier",
        {"__syncthreads_or(last)": "__shfl_sync(0xffffffff, last, 0)"},
        says="__syncwarp() after that fence",
    ),
    valid(
        "last_block_mean",
        "a shuffle and a __syncwarp",
        {"__syncthreads_or(last)) return;": "__shfl_sync(0xffffffff, last, 0)) return; __syncwarp();"},
    ),
    wrong(
        "last_block_mean",
        "reads x again",
        {"block < gridDim.x": "block < n", "sum += partials[block]": "sum += x[block]"},
        says="not x again",
    ),
    wrong(
        "two_pass_max",
        "at most 1,024 partial results",
        {"(partials, out, blocks)": "(partials, out, min(blocks, 1024))"},
        says="SMs",
    ),
    valid(
        "two_pass_max",
        "asks torch for the SMs",
        {"gpu.sm_count": "torch.cuda.get_device_properties(0).multi_processor_count"},
    ),
    valid(
        "two_pass_max",
        "keeps its scratch",
        {"x.new_empty(blocks)": "kept(x.device)"},
        """import functools
@functools.cache
def kept(device):
    return torch.empty(8 * ck.properties(device).sm_count, device=device)""",
    ),
    wrong(
        "two_pass_max",
        "stale scratch",
        """kept = {}

def two_pass_max(x):
    most = 4 * ck.properties(x.device).sm_count
    partials = kept.setdefault(most, torch.full((most,), -torch.inf, device=x.device))
    out = x.new_empty(1)
    max_blocks[min(ck.cdiv(len(x), 256), most), 256](x, partials, len(x))
    max_blocks[1, 256](partials, out, most)
    return out""",
        says="a small one fails",
    ),
    wrong(
        "shares_of_total",
        "an epsilon",
        {
            "const float* total, float* out, int n) {": "const float* sum, float* out, int n) {"
            "float total[] = {*sum + 1e-8f};"
        },
        says="tiny amounts",
    ),
    wrong(
        "two_pass_max", "nearly the lowest float", {"best = -INFINITY": "best = -1e38f"}, says="lowest floats"
    ),
    wrong(
        "last_block_mean",
        "a zero is not stored",
        {"{\n        partials[blockIdx.x] =": "{ if (sum != 0) partials[blockIdx.x] ="},
        says="blocks of zeros",
    ),
    wrong(
        "last_block_mean",
        "a high cap on the trips",
        {"i < n; i += gridDim.x * 32": "i < min(n, 5 << 20); i += gridDim.x * 32"},
        says="less often",
    ),
    wrong(
        "shares_of_total",
        "every block waits",
        {ADD: "atomicAdd(total, sum); while (gridDim.x > 999 && *(volatile float*)total < n / 2) {} }"},
        says="may not have started",
    ),
]
