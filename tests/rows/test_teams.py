"""Every kind of team, on every kind of GPU, and what only a GPU can show."""

import itertools

import pytest
import torch
from rows.beside_torch import CALLS, arguments, assert_like_torch, noise

import course_kernels as ck
from course_kernels.kernels.rows import calls, plans, teams
from course_kernels.kernels.rows.teams import Team
from course_kernels.runtime import recording
from course_kernels.simulator import GPUS, simulating

WORKS = [work for work in vars(calls).values() if isinstance(work, teams.Work)]


@pytest.fixture
def force(monkeypatch):
    """Rows that need a cluster, or two reads, take long to simulate. So short ones get those teams."""

    def choose(team):
        def chosen(work, *job):
            forced = team if work.parked or work.parked_weights else team._replace(parked=0)
            return forced if work.reduces else teams.choose(work, *job)

        monkeypatch.setattr(plans, "choose", chosen)

    plans._plan.cache_clear()
    yield choose
    plans._plan.cache_clear()


@pytest.mark.parametrize(
    ("name", "team"),
    [
        ("softmax", Team(64, 3, 2, parked=2)),
        ("rms_norm", Team(64, 2, 2)),
        ("rms_norm", Team(64, 2, 4)),
        ("rms_norm", Team(32, 7, 2)),
        ("cross_entropy", Team(4, 8)),
        ("softmax", Team(64, 2)),
    ],
)
def test_clusters_and_second_reads(name, team, force, device):
    if team.blocks > 1 and not ck.properties(device).has_clusters:
        pytest.skip("this GPU has no clusters")
    force(team)
    assert_like_torch(name, *arguments(name, noise((19, 1501), device)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_long_norm_keeps_its_weights_in_shared_memory(dtype, force, device):
    if not ck.properties(device).has_clusters:
        pytest.skip("this GPU has no clusters")
    force(Team(32, 8, 2, parked=5))
    assert_like_torch("rms_norm", *arguments("rms_norm", noise((3, 7200 // dtype.itemsize), device, dtype)))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    ("n", "dtype"), [(3, torch.float32), (37, torch.float16), (100, torch.bfloat16), (101, torch.float32)]
)
def test_many_short_rows_go_through_shared_memory(name, n, dtype, device):
    gpu = ck.properties(device)
    rows = gpu.sm_count * 33_000 // (n * dtype.itemsize) | 1  # so the last warp has too few
    assert teams.choose(getattr(calls, name.upper()), rows, n * dtype.itemsize, gpu).is_staged
    x = noise((rows, n), device, dtype)
    if name != "rms_norm":  # none of these may reach the rows beside them
        x[4, 0], x[6, -1], x[8], x[-2, 1:] = torch.nan, torch.inf, -torch.inf, -torch.inf
    assert_like_torch(name, *arguments(name, x))


def test_short_rows_are_moved_in_whole_sectors():
    x = noise((1024, 100), "cpu", torch.bfloat16)
    with recording() as reports:
        ck.softmax(x)
    counters = reports[0].counters
    assert counters.global_load_sectors == counters.global_store_sectors == x.nbytes // 32


@pytest.mark.parametrize("n", [20, 47, 100, 197, 768, 2600])
def test_losses_of_many_rows_from_teams_of_one_lane_to_a_block(n, device):
    x, target = arguments("cross_entropy", noise((100_000 // n, n), device, torch.bfloat16))
    expected = CALLS["cross_entropy"][1](x.float(), target)
    torch.testing.assert_close(ck.cross_entropy(x, target), expected.bfloat16())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_threads_have_room_for_the_longest_ends_and_no_more(dtype):
    for n in range(16, 32):
        job = plans.Job(calls.SOFTMAX, 8, n, dtype, dtype, -1)
        heads = [-row * n % job.chunk for row in range(job.rows)]
        assert job.ragged == max(head + (n - head) % job.chunk for head in heads)


def test_blocks_that_share_a_row_and_never_meet(device):
    assert_like_torch("cross_entropy", *arguments("cross_entropy", noise((2, 9001), device, torch.bfloat16)))


def test_a_team_that_takes_many_rows_sums_each_once(device):
    assert_like_torch("rms_norm", *arguments("rms_norm", noise((1031, 33), device)))


@pytest.mark.parametrize(("gpu", "reads"), [("H100", 1), ("T4", 2)])
def test_a_long_row_is_read_once_where_there_are_clusters(gpu, reads):
    x = noise((1, 42_000), "cpu")
    with simulating(GPUS[gpu]), recording() as reports:
        torch.testing.assert_close(ck.softmax(x), x.softmax(-1))
    assert reads - 1 < reports[0].counters.global_load_bytes / x.nbytes <= reads


@pytest.mark.parametrize("gpu", GPUS.values(), ids=GPUS)
def test_every_team_can_be_launched(gpu):
    widths = [*range(0, 1100, 2), *(int(1.1**power) * size for power in range(45, 220) for size in (2, 16))]
    for work in WORKS:
        chosen = set()
        for rows, width in itertools.product((1, 100, 10**6), widths):
            job = plans.Job(work, rows, width // 2, torch.float16, torch.float16, -1)
            chosen.add(team := job.team(gpu))
            assert job.shared_bytes(team) <= (96 if team.kind == "CLUSTER" else 48) << 10
            assert not team.is_staged or (job.is_held_by(team) and 32 // team.threads * width % 16 == 0)
        for team in chosen:
            assert team.block <= work.threads and team.block % team.threads == team.block % 32 == 0
            assert team.is_loose or team.blocks <= (8 if gpu.has_clusters else 1)
        assert len({(team.kind, min(team.threads, 32), team.loads) for team in chosen}) <= 50


@pytest.mark.parametrize(("architecture", "blocks"), [(75, 1), (120, 2)])
def test_the_oldest_and_the_newest_gpus_compile_it(architecture, blocks):
    for work in (calls.SOFTMAX, calls.RMS_NORM_BACKWARD):
        job = plans.Job(work, 1, 1001, torch.bfloat16, torch.float32, -1)
        assert job.module(Team(64, 2, blocks)).cubin(architecture)
    job = plans.Job(calls.SOFTMAX, 10**6, 100, torch.bfloat16, torch.bfloat16, -1)
    assert job.module(job.team(GPUS["T4"])).cubin(architecture)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("shape", [(300, 50257), (40, 262143), (20, 700_001)])
def test_real_rows_give_the_same_bits_every_time_and_in_a_graph(name, shape):
    given = arguments(name, noise(shape, "cuda", torch.bfloat16))
    assert_like_torch(name, *given)
    leaves = [x.requires_grad_() for x in given if x.is_floating_point()]

    def both_passes():
        result = CALLS[name][0](*given)
        return result.detach(), *torch.autograd.grad(result, leaves, result.detach())

    both_passes()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        replayed = both_passes()
    given[0].detach().mul_(2)
    graph.replay()
    assert all(map(torch.equal, replayed, both_passes()))


@pytest.mark.gpu
@pytest.mark.parametrize("name", CALLS)
def test_past_2_to_the_32_elements(name):
    if torch.cuda.mem_get_info()[0] < 30 << 30:
        pytest.skip("needs 30 GiB")
    x = torch.zeros(2**32 // 50257 + 9, 50257, dtype=torch.bfloat16, device="cuda")
    x[-3:] = noise((3, 50257), "cuda")
    given = arguments(name, x)
    last = [part if name == "rms_norm" and part is not x else part[-3:].clone() for part in given]
    found = []
    for inputs in (given, last):
        leaves = [part.requires_grad_() for part in inputs if part.is_floating_point()]
        result = CALLS[name][0](*inputs)
        rows, *weight = torch.autograd.grad(result, leaves, result.detach())
        found.append([result.detach()[-3:].clone(), rows[-3:].clone(), *weight])
        del result, rows
    torch.testing.assert_close(*found)
    torch.cuda.empty_cache()


@pytest.mark.gpu
def test_one_row_of_more_than_2_to_the_31_elements():
    if torch.cuda.mem_get_info()[0] < 10 << 30:
        pytest.skip("needs 10 GiB")
    x = torch.full((2**31 + 5,), -torch.inf, dtype=torch.bfloat16, device="cuda")
    x[0] = x[-9] = x[-8] = x[-1] = 1
    y = ck.softmax(x)
    assert y[[0, 1, -9, -8, -2, -1]].tolist() == [0.25, 0, 0.25, 0.25, 0, 0.25] and y.sum() == 1
