import tempfile

import psutil
import pytest

import course_kernels as ck


def sum_and_look_around(backend):
    import os

    import psutil
    import torch
    import torch.distributed as dist

    import course_kernels as ck

    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cuda", rank) if backend == "nccl" else torch.device("cpu")
    if backend == "nccl":
        torch.cuda.set_device(device)
    dist.init_process_group(backend, os.environ["INIT_METHOD"], rank=rank, world_size=ranks)
    total = ck.vector_sum(torch.arange(1001.0).tensor_split(ranks)[rank].to(device))
    dist.all_reduce(total)
    sockets = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
    print("I am", rank)
    dist.destroy_process_group()
    return total.item(), [socket.laddr.ip for socket in sockets if socket.status == "LISTEN"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


def test_two_cpu_processes_agree_on_loopback_and_leave_nothing(folder, capsys):
    for total, addresses in ck.torchrun(sum_and_look_around, "gloo", processes=2):
        assert total == 500_500
        assert addresses and set(addresses) <= {"127.0.0.1", "::1"}
    assert capsys.readouterr().out == "I am 0\nI am 1\n"
    assert not list(folder.iterdir())


@pytest.mark.gpu
def test_one_gpu():
    ((total, addresses),) = ck.torchrun(sum_and_look_around, "nccl", processes=1)
    assert total == 500_500
    assert set(addresses) <= {"127.0.0.1", "::1"}


def test_a_failure_names_its_rank_and_line(folder):
    def divide():
        import os

        return 1 / (1 - int(os.environ["RANK"]))

    with pytest.raises(RuntimeError, match=r'(?s)Rank 1 failed.*"worker.py", line 4.*ZeroDivisionError'):
        ck.torchrun(divide, processes=2)
    assert not list(folder.iterdir())


def test_processes_that_hang_are_stopped(folder):
    def hang():
        import time

        time.sleep(600)

    with pytest.raises(TimeoutError, match="same collective calls"):
        ck.torchrun(hang, processes=2, timeout=6)
    commands = [" ".join(process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"])]
    assert not [command for command in commands if str(folder) in command]
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("worker", "processes", "error"),
    [(lambda: 1, 1, TypeError), (None, 1, TypeError), (sum_and_look_around, 0, ValueError)],
)
def test_bad_arguments(worker, processes, error):
    with pytest.raises(error):
        ck.torchrun(worker, processes=processes)
