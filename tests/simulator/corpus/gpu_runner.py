"""Runs prepared launches on the GPU under each tool, and keeps the raw logs.

    python gpu_runner.py FOLDER

It imports only the standard library, because it starts dozens of processes and torch takes seconds to load.
"""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SECONDS_PER_PROCESS = int(os.environ.get("SECONDS_PER_PROCESS", 120))
SANITIZERS = {
    "memcheck": ["--padding", "1024"],
    "racecheck": [],
    "synccheck": [],
    "initcheck": [],
}
METRICS = {
    "global_load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "global_load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "global_store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "global_store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "wavefronts": "memory_l1_wavefronts_shared",
    "ideal_wavefronts": "memory_l1_wavefronts_shared_ideal",
    "hardware_load_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared_op_ld.sum",
    "hardware_load_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
}


def launch_all(folder, tool, names):
    """Launch each job in this process. Stop at the first crash, which ruins the context."""
    library = ctypes.CDLL("libcuda.so.1")
    jobs = pickle.loads((folder / "jobs.pickle").read_bytes())

    def call(function, *args):
        if status := getattr(library, function)(*args):
            raise RuntimeError(f"{function} returned {status}")

    def create(function, *args):
        handle = ctypes.c_void_p()
        call(function, ctypes.byref(handle), *args)
        return handle

    call("cuInit", 0)
    call("cuCtxSetCurrent", create("cuDevicePrimaryCtxRetain", 0))
    cubins = {jobs[name]["cubin"] for name in names}
    modules = {cubin: create("cuModuleLoadData", (folder / cubin).read_bytes()) for cubin in cubins}
    for name in names:
        job = jobs[name]
        module = modules[job["cubin"]]
        for symbol, data in job["constants"].items():
            address = create("cuModuleGetGlobal_v2", None, module, symbol.encode())
            call("cuMemcpyHtoD_v2", address, data, ctypes.c_size_t(len(data)))
        values = []
        for kind, data in job["args"]:
            size = ctypes.c_size_t(len(data))
            values.append(
                ctypes.create_string_buffer(data) if kind == "value" else create("cuMemAlloc_v2", size)
            )
            if kind == "array":
                call("cuMemcpyHtoD_v2", values[-1], data, size)
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        function = create("cuModuleGetFunction", module, job["symbol"].encode())
        call("cuLaunchKernel", function, *job["shape"], None, addresses, None)
        status, outputs = library.cuCtxSynchronize(), {}
        for position in [] if status else job["outputs"]:
            host = ctypes.create_string_buffer(len(job["args"][position][1]))
            call("cuMemcpyDtoH_v2", host, values[position], ctypes.c_size_t(len(host)))
            outputs[position] = host.raw
        (folder / tool / f"{name}.pickle").write_bytes(pickle.dumps((status, outputs)))
        if status:
            return


def run_under(folder, tool, prefix, names):
    """Run the jobs in one process, and after a crash or a timeout run the rest in another."""
    (folder / tool).mkdir(exist_ok=True)
    while names:
        command = [*prefix, sys.executable, "-P", "-S", __file__, str(folder), tool, *names]
        started = time.monotonic()
        with (
            (folder / tool / f"{names[0]}.log").open("w") as log,
            subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True) as process,
        ):
            try:
                process.wait(SECONDS_PER_PROCESS)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        left = [name for name in names if not (folder / tool / f"{name}.pickle").exists()]
        print(
            f"{tool}: {len(names) - len(left)} from {names[0]} in {time.monotonic() - started:.1f} s",
            flush=True,
        )
        if left == names:
            print(f"{tool} got nowhere with {names[0]}: see {log.name}", flush=True)
            return
        names = left


def output_of(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def run_everything(folder):
    jobs = pickle.loads((folder / "jobs.pickle").read_bytes())
    correct, faulty, crashing = (
        [name for name, job in jobs.items() if job["group"] == group]
        for group in ("correct", "faulty", "crashing")
    )
    about = output_of("nvidia-smi", "--id=0", "--query-gpu=name,driver_version", "--format=csv,noheader")
    about += output_of("ncu", "--version") + output_of("compute-sanitizer", "--version")
    sanitizers = {
        tool: [
            "compute-sanitizer",
            "--tool",
            tool,
            "--print-limit",
            "0",
            "--show-backtrace",
            "device",
            *options,
        ]
        for tool, options in SANITIZERS.items()
    }
    if "--initcheck-address-space" in output_of("compute-sanitizer", "--help"):
        sanitizers["initcheck"] += ["--initcheck-address-space", "all"]
        about += "initcheck covers shared memory\n"
    (folder / "about.txt").write_text(about)

    work = [(tool, prefix, names) for tool, prefix in sanitizers.items() for names in (faulty, correct)]
    work += [("plain", [], correct), ("plain", [], faulty)]
    for name in crashing:
        work += [("memcheck", sanitizers["memcheck"], [name]), ("plain", [], [name])]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda item: run_under(folder, *item), work))
    # Alone, so that no other process adds to the counters.
    profiler = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv", "--page", "raw"]
    run_under(
        folder, "ncu", [*profiler, "--print-units", "base", "--metrics", ",".join(METRICS.values())], correct
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run_everything(Path(sys.argv[1]))
    else:
        launch_all(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
