from course_kernels.grading.attempts import valid, wrong

ANSWERS = [
    wrong(
        "short_softmax",
        "pads with zeros",
        {"+ lane] : -INFINITY": "+ lane] : 0.0f"},
        says="spare lanes add nothing",
    ),
    wrong("short_softmax", "the maximum starts from 0", {"top = -INFINITY": "top = 0"}, says="near -500"),
    wrong("short_softmax", "no test of the row", {"if (row >= rows) return;": ""}, says="warp to spare"),
    wrong(
        "short_softmax",
        "only lane 0 has the sum",
        {"sum += __shfl_xor_sync": "sum += __shfl_down_sync"},
        says="every lane get the sum",
    ),
    wrong(
        "short_softmax",
        "reads twice",
        {"expf(held[k] - top)": "32 * k + lane < n ? expf(__ldcg(x + row * n + 32 * k + lane) - top) : 0"},
        says="more than once",
    ),
    wrong("row_losses", "no rescaling", {"total * tl.exp(top - higher)": "total"}, says="rescaled"),
    wrong("row_losses", "starts from -inf", {"-1e30": '-float("inf")'}, says="starts with -inf"),
    wrong("row_losses", "one tile", {"BLOCK=2048": "BLOCK=8192"}, says="loop over tiles"),
    wrong(
        "row_losses",
        "borrowed",
        "def row_losses(x, target):\n    return ck.cross_entropy(x, target)",
        says="course's own kernel",
    ),
    wrong(
        "cluster_softmax", "exits early", {"cluster.sync();   // all have read": ""}, says="may have exited"
    ),
    wrong(
        "cluster_softmax",
        "adds the sums",
        {"sum * expf(top - higher) + theirs.y * expf(theirs.x - higher)": "sum + theirs.y"},
        says="rescaled",
    ),
    wrong(
        "cluster_softmax",
        "three barriers",
        {"__shared__ float2 published;": "__shared__ float2 published; cluster.sync();"},
        says="more than two",
    ),
    wrong("weight_gradient", "mean of the tile", {"/ width + 1e-6": "/ BLOCK + 1e-6"}, says="tile's size"),
    wrong("weight_gradient", "no eps", {" + 1e-6": ""}, says="1e-6 is missing"),
    wrong(
        "weight_gradient",
        "atomics",
        {
            "tl.store(partials + tl.program_id(0) * width": "tl.atomic_add(partials",
            "x.new_empty(programs, width)": "x.new_zeros(1, width)",
        },
        says="uses atomics",
    ),
    wrong("softmax_op", "transposed", {"x.contiguous()": "x"}, says="matrix that is transposed"),
    wrong("softmax_op", "expanded", {"dy.contiguous()": "dy"}, says="strides are (0, 1)"),
    wrong("softmax_op", "no second fake", {"softmax_gradient.register_fake": ""}, says="could not plan"),
    wrong(
        "softmax_op",
        "by torch",
        {"return softmax_gradient(": "return (lambda dy, y: y * (dy - (dy * y).sum(1, True)))("},
        says="must launch",
    ),
    valid("softmax_op", "a fake by clone", {"lambda dy, y: y.new_empty(y.shape)": "lambda dy, y: y.clone()"}),
    wrong(
        "row_losses",
        "a 16-bit target",
        {"(target + row)": "(target + row).to(tl.uint16)"},
        says="another column",
    ),
    wrong(
        "row_losses",
        "rows along y",
        {"program_id(0)": "program_id(1)", "[(len(x),)]": "[(1, len(x))]"},
        says="131,073 x 257",
    ),
    wrong(
        "weight_gradient",
        "at most 16 rows a program",
        {"range(tl.program_id(0), rows,": "range(tl.program_id(0), min(rows, 16 * tl.num_programs(0)),"},
        says="load at most",
    ),
    wrong(
        "softmax_op",
        "a fake with the input's strides",
        "softmax_op.register_fake(lambda x: torch.empty_like(x))",
        says="strides",
    ),
    wrong(
        "softmax_op",
        "only the last stride",
        {"x.contiguous()": "x if x.stride(1) == 1 else x.contiguous()"},
        says="is sliced",
    ),
    wrong(
        "softmax_op",
        "only expanded gradients",
        {"dy.contiguous()": "dy.contiguous() if 0 in dy.stride() else dy"},
        says="gradient that is transposed",
    ),
    wrong(
        "softmax_op",
        "a fake with the gradient's strides",
        {"lambda dy, y: y.new_empty(y.shape)": "lambda dy, y: torch.empty_like(dy)"},
        says="the gradient has the strides",
    ),
    wrong(
        "softmax_op",
        "one place for all calls' results",
        {"ctx.save_for_backward(output)": "keep.saved = output.detach()", "*ctx.saved_tensors": "keep.saved"},
        says="from this call",
    ),
    wrong(
        "short_softmax",
        "a row's start in floats",
        {"x[row * n +": "x[(int)((float)row * n) +"},
        says="through a floating-point number",
    ),
    wrong(
        "weight_gradient",
        "wrong only past the cap on its grid",
        {
            "min(ck.cdiv(rows, 16), 8 * ck.properties(x.device).sm_count)": "min(ck.cdiv(rows, 16), 12)",
            "sums += ": "sums = (row < 16 * 12) * sums + ",
        },
        says="n = 217",
    ),
]
