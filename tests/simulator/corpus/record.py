"""Records what a real GPU, Nsight Compute and compute-sanitizer make of the corpus.

    cd tests && python -m simulator.corpus.record

For a GPU machine without this package, run `record --prepare FOLDER --architecture 90` here,
`python gpu_runner.py FOLDER` there, and `record --summarize FOLDER` here.
"""

import argparse
import csv
import json
import pickle
import re
import struct
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np

import course_kernels as ck

from . import CASES, gpu_runner
from .case import Fresh, digest

RECORDING = Path(__file__).with_name("gpu_results.json")
CRASHING = {"out-of-bounds", "misaligned"}


def argument(parameter, arg, value):
    if isinstance(value, np.ndarray):
        return "fresh" if isinstance(arg, Fresh) else "array", value.tobytes()
    return "value", struct.pack(parameter.format, value or 0)


def prepare(folder, architecture):
    folder.mkdir(parents=True)  # a used folder's results would pass for new ones
    jobs = {}
    for name, case in CASES.items():
        if case.may_hang:
            continue
        launch, module, cubin = case.launch, case.module, f"{digest(case.source.encode())}.cubin"
        (folder / cubin).write_bytes(module.cubin(architecture))
        crashes = CRASHING & set(case.faults.values())
        jobs[name] = {
            "group": "correct" if case.is_correct else "crashing" if crashes else "faulty",
            "fingerprint": case.fingerprint(),
            "cubin": cubin,
            "symbol": launch.kernel.symbol,
            "shape": (*launch.grid, *launch.block, launch.shared_bytes),
            "args": list(map(argument, launch.kernel.parameters, case.args, case.values())),
            "constants": {module.variable_names()[k]: v.tobytes() for k, v in case.constants.items()},
            "outputs": list(case.outputs),
        }
    (folder / "jobs.pickle").write_bytes(pickle.dumps(jobs))


def sanitizer_lines(folder, tool):
    """Kernel -> the lines at which the tool reports something."""
    found = defaultdict(set)
    for log in (folder / tool).glob("*.log"):
        for report in log.read_text().split("========= \n"):
            lines = re.findall(r" at .* in kernel\.cu:(\d+)", report)
            for function in re.findall(r"(?: at|Device Frame:) (\w+)\(", report):
                found[function].update(map(int, lines))
    return found


def profiler_counts(folder):
    """One dictionary for each launch, in the order that they ran."""
    (log,) = (folder / "ncu").glob("*.log")
    _units, *rows = csv.DictReader(line for line in log.read_text().splitlines() if line.startswith('"'))
    return [{name: int(row[m].replace(",", "")) for name, m in gpu_runner.METRICS.items()} for row in rows]


def result_of(folder, tool, name):
    """The driver's status and the outputs. It raises if the launch never ended."""
    return pickle.loads((folder / tool / f"{name}.pickle").read_bytes())


def describe_output(out, data):
    out.check(data)  # a reference that the GPU misses is a wrong reference
    return {"digest": out.digest(data)} | ({"sample": out.sample(data)} if out.tolerance else {})


def summarize(folder):
    jobs = pickle.loads((folder / "jobs.pickle").read_bytes())
    reported = {tool: sanitizer_lines(folder, tool) for tool in gpu_runner.SANITIZERS}
    correct = [name for name, job in jobs.items() if job["group"] == "correct"]
    counts = dict(zip(correct, profiler_counts(folder), strict=True))
    printed = (folder / "plain" / f"{correct[0]}.log").read_text()
    about = (folder / "about.txt").read_text().splitlines()
    recording = {"about": [line for line in about if "Copyright" not in line]}
    for name, job in jobs.items():
        case, (status, outputs) = CASES[name], result_of(folder, "plain", name)
        tools = ["memcheck"] if job["group"] == "crashing" else gpu_runner.SANITIZERS
        for tool in tools:
            result_of(folder, tool, name)  # silence counts only from a tool that ran
        entry = {
            "status": status,
            "sanitizer": {t: sorted(reported[t][case.kernel]) for t in tools if case.kernel in reported[t]},
            "counts": list(counts.get(name, {}).values()),
            "outputs": [describe_output(case.outputs[p], data) for p, data in outputs.items()],
            "printed": printed if case.printed else "",
        }
        recording[name] = {"fingerprint": job["fingerprint"]} | {k: v for k, v in entry.items() if v}
    recording = {"counts": list(gpu_runner.METRICS)} | recording
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in recording.items()]
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    step = parser.add_mutually_exclusive_group()
    step.add_argument("--prepare", type=Path, metavar="FOLDER", help="only compile, into a new folder")
    step.add_argument("--summarize", type=Path, metavar="FOLDER", help="only read the logs of a run")
    parser.add_argument("--architecture", type=int, default=90, help="for --prepare; 90 is the H100")
    arguments = parser.parse_args()
    if arguments.prepare:
        prepare(arguments.prepare, arguments.architecture)
    elif arguments.summarize:
        summarize(arguments.summarize)
    elif ck.device().type != "cuda":
        parser.error("recording needs a CUDA GPU")
    else:
        folder = Path(tempfile.mkdtemp(prefix="corpus-")) / "run"
        print(f"The raw logs go to {folder}")
        prepare(folder, ck.properties().architecture)
        gpu_runner.run_everything(folder)
        summarize(folder)


if __name__ == "__main__":
    main()
