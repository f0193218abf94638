from course_kernels.grading.attempts import valid, wrong

BLEND = "left + weight * (right - left)"
FIRST_PASS = 'tl.load(x + offsets, mask=offsets < n, other=-float("inf"))'
SECOND_PASS = "max_partials[(1,)](partials, out, tiles, BLOCK=tile)"
RESET = ', reset_to_zero=["total"]'
DARK = "dark = (values < limit) & inside"
COUNTED = "inside = offsets < n\n    values = tl.load(x + offsets, mask=inside, other=0).to("
RAGGED = "(tl.program_id(0) < n // BLOCK) | (tl.arange(0, BLOCK) < n % BLOCK)"
PROGRAMS = "min(triton.cdiv(n, 1024), 4 * ck.properties(x.device).sm_count)"
COUNT = "tl.histogram(values // 8, 32, mask=inside)"
STRIDE = "range(first, n, tl.num_programs(0) * BLOCK)"

ANSWERS = [
    wrong("triton_blend", "unmasked load", {"b + offsets, mask=inside": "b + offsets"}, says="out-of-bounds"),
    wrong("triton_blend", "unmasked store", {"left), mask=inside": "left)"}, says="every store needs"),
    wrong("triton_blend", "same tile", {"tl.program_id(0) * BLOCK + ": ""}, says="tl.program_id(0)"),
    wrong("triton_blend", "tiles overlap", {"(0) * BLOCK": "(0)"}, says="written several times"),
    wrong("triton_blend", "swapped", {BLEND: "right + weight * (left - right)"}, says="changed places"),
    wrong("triton_blend", "range of n", {"arange(0, BLOCK)": "arange(0, n)"}, says="arange"),
    valid("triton_blend", "two products", {BLEND: "(1 - weight) * left + weight * right"}),
    wrong(
        "triton_max", "pads with zero", {FIRST_PASS: "tl.load(x + offsets, offsets < n, 0.0)"}, says="padding"
    ),
    wrong("triton_max", "starts at zero", {'[BLOCK], -float("inf")': "[BLOCK], 0.0"}, says="starting value"),
    wrong("triton_max", "no loop", {"range(0, count, BLOCK)": "range(0, 1)"}, says="only its first tile"),
    wrong(
        "triton_max",
        "a tile that grows",
        {SECOND_PASS: "max_partials[(1,)](partials, out, tiles, BLOCK=triton.next_power_of_2(tiles))"},
        says="must not grow",
    ),
    wrong("triton_max", "torch finishes", {SECOND_PASS: "out = partials.max()"}, says="torch does not pass"),
    wrong("triton_max", "one place", {"partials + tl.program_id(0)": "partials"}, says="a place of its own"),
    wrong(
        "triton_max",
        "one program",
        """def triton_max(x, tile):
    out = x.new_empty(1)
    max_partials[(1,)](x, out, len(x), BLOCK=tile)
    return out""",
        says="too few programs",
    ),
    valid(
        "triton_max",
        "one kernel again and again",
        """def triton_max(x, tile):
    while True:
        partials = x.new_empty(triton.cdiv(len(x), tile))
        max_tiles[(len(partials),)](x, partials, len(x), BLOCK=tile)
        if len(partials) == 1:
            return partials
        x = partials""",
    ),
    wrong("count_dark", "no reset", {RESET: ""}, says="trial runs"),
    wrong(
        "count_dark",
        "no reset, and run once before",
        {RESET: ""},
        "count_dark(torch.zeros(5, dtype=torch.uint8), 40)",
        says="trial runs",
    ),
    wrong("count_dark", "counts the padding", {DARK: "dark = values < limit"}, says="padding"),
    wrong(
        "count_dark",
        "pads with white",
        {DARK: "dark = values < limit", "other=0": "other=255"},
        says="limit = 256",
    ),
    wrong(
        "count_dark",
        "drops the tuning",
        {f"@triton.autotune(configs, key=[]{RESET})": "@triton.heuristics({'BLOCK': lambda _: 1024})"},
        says="Keep @triton.autotune",
    ),
    valid("count_dark", "restores", {"reset_to_zero": "restore_value"}),
    valid("count_dark", "where", {DARK: "dark = tl.where(inside, values, 999) < limit"}),
    wrong(
        "coarse_histogram", "counts the padding", {COUNT: "tl.histogram(values // 8, 32)"}, says="Only bin 0"
    ),
    wrong("coarse_histogram", "bytes", {"other=0).to(tl.int32)": "other=0)"}, says="32-bit"),
    wrong("coarse_histogram", "a program a tile", {PROGRAMS: "triton.cdiv(n, 1024)"}, says="budget is 512"),
    wrong("coarse_histogram", "one program", {PROGRAMS: "1"}, says="at least four"),
    wrong("coarse_histogram", "huge tiles", {"BLOCK=1024": "BLOCK=8192"}, says="most allowed is 1,024"),
    wrong("coarse_histogram", "no stride", {STRIDE: "range(first, n, n)"}, says="less than n"),
    wrong("coarse_histogram", "not zeroed", {"torch.zeros(32": "torch.empty(32"}, says="not zeroed"),
    valid("coarse_histogram", "eight programs", {PROGRAMS: "8"}),
    valid(
        "coarse_histogram",
        "compares with every bin",
        {COUNT: "tl.sum((tl.where(inside, values // 8, -1)[:, None] == tl.arange(0, 32)).to(tl.int32), 0)"},
    ),
    wrong(
        "triton_blend", "brackets", {"tl.load(a + offsets, mask=inside)": "a[offsets]"}, says="Use tl.load"
    ),
    wrong(
        "triton_blend",
        "assigns",
        {"    tl.store(": "    out[offsets] = left\n    tl.store("},
        says="Use tl.load",
    ),
    wrong("triton_max", "max of two", {"tl.maximum(best": "tl.max(best"}, says="use tl.maximum"),
    wrong("triton_max", "no such axis", {"tl.max(best)": "tl.max(best, 1)"}, says="axis"),
    wrong("triton_max", "a big number", {'[BLOCK], -float("inf")': "[BLOCK], -1e9"}, says="loses to any"),
    wrong(
        "count_dark",
        "one configuration",
        {RESET: "", "configs = [": "configs = [triton.Config({'BLOCK': 1024})]\nunused = ["},
        says="both config",
    ),
    wrong(
        "coarse_histogram", "idle programs", {STRIDE: "range(first * n, n, BLOCK)"}, says="most of the work"
    ),
    wrong(
        "triton_max",
        "lowest finite float",
        {'[BLOCK], -float("inf")': "[BLOCK], -3.4028234663852886e38"},
        says="minus infinities",
    ),
    wrong(
        "triton_max",
        "64 tiles at most",
        {"range(0, count, BLOCK)": "range(0, min(count, 64 * BLOCK), BLOCK)"},
        says="tile = 2",
    ),
    wrong(
        "count_dark",
        "right in one configuration",
        {'triton.cdiv(n, config["BLOCK"])': "triton.cdiv(x.numel(), 1024)"},
        {COUNTED: COUNTED.replace("offsets < n", RAGGED)},
        says="out-of-bounds",
    ),
    wrong(
        "coarse_histogram",
        "counts in 16 bits",
        {
            "[32], tl.int32": "[32], tl.int16",
            "32, mask=inside)": "32, mask=inside).to(tl.int16)",
            "4 * ck.properties(x.device).sm_count": "8",
        },
        says="only zeros",
    ),
    wrong(
        "triton_blend",
        "clamps the weight",
        {BLEND: "left + tl.maximum(weight, 0.0) * (right - left)"},
        says="weight = -0.1",
    ),
    wrong(
        "triton_blend",
        "a mask in floats",
        {"inside = offsets < n\n    left": "inside = offsets.to(tl.float32) < n\n    left"},
        says="through a floating-point number",
    ),
    wrong(
        "triton_max",
        "a million partials",
        {"x.new_empty(tiles)": "x.new_empty(min(tiles, 1 << 20))"},
        says="out-of-bounds",
    ),
    wrong(
        "triton_max",
        "65,536 partials are read",
        {"range(0, count, BLOCK)": "range(0, min(count, 65536), BLOCK)"},
        says="read fewer",
    ),
    wrong(
        "coarse_histogram",
        "a total in floats",
        {
            "counts.to(tl.int64)": "counts.to(tl.float32)",
            "32, dtype=torch.int64": "32",
            "BLOCK=1024)\n    return out": "BLOCK=1024)\n    return out.long()",
        },
        says="passes a count",
    ),
    wrong(
        "coarse_histogram",
        "hands in 16 bits",
        {
            "counts.to(tl.int64)": "counts.to(tl.int16).to(tl.int64)",
            "4 * ck.properties(x.device).sm_count": "8",
        },
        says="has outgrown",
    ),
    valid("coarse_histogram", "a program counts in floats", {"[32], tl.int32": "[32], tl.float32"}),
    wrong(
        "coarse_histogram",
        "a stride for 256 programs at most",
        {"tl.num_programs(0) * BLOCK": "tl.minimum(tl.num_programs(0), 256) * BLOCK"},
        says="more often",
    ),
]
