"""The three problems, defined once for the tests, the checker, the benchmark and the judge."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

BINS = 256
Tensors = tuple[torch.Tensor, ...]


@dataclass(frozen=True)
class Problem:
    name: str
    make_inputs: Callable[..., Tensors]  # (n, device, seed=0, **options)
    reference: Callable[..., torch.Tensor]  # (*inputs)
    bytes_per_element: int  # each input read once, each output of size n written once
    ranked_size: int  # elements in the leaderboard's ranked benchmark
    rtol: float = 0.0
    atol: float = 0.0

    def bytes_moved(self, n: int) -> int:
        return n * self.bytes_per_element

    def mismatch(self, result: object, expected: torch.Tensor) -> str | None:
        """Say how `result` differs from the reference's, or return None when it is within tolerance."""
        return mismatch(result, expected, self.rtol, self.atol)


def mismatch(result: object, expected: torch.Tensor, rtol: float = 0.0, atol: float = 0.0) -> str | None:
    if not isinstance(result, torch.Tensor):
        return f"got {type(result).__name__}, expected a tensor"
    if result.shape != expected.shape:
        return f"got shape {tuple(result.shape)}, expected {tuple(expected.shape)}"
    if result.dtype != expected.dtype:
        return f"got {result.dtype}, expected {expected.dtype}"
    result = result.to(expected.device)
    if torch.equal(result, expected):
        return None
    wrong = ~torch.isclose(result, expected, rtol=rtol, atol=atol, equal_nan=True)
    count = int(torch.count_nonzero(wrong))
    if not count:
        return None
    first = int(wrong.flatten().view(torch.uint8).argmax())
    values = f"got {result.flatten()[first].item()}, expected {expected.flatten()[first].item()}"
    if expected.numel() == 1:
        return values
    return f"{count} of {expected.numel()} elements differ, the first at index {first}: {values}"


def _generator(device: torch.device | str, seed: int) -> torch.Generator:
    return torch.Generator(device).manual_seed(seed)


def _sum_inputs(n: int, device: torch.device | str, seed: int = 0) -> Tensors:
    """Normal noise, scaled by a number in [0.1, 10] and shifted by one in [-100, 100]."""
    generator = _generator(device, seed)
    scale, shift = torch.rand(2, generator=generator, device=device).tolist()
    x = torch.empty(n, device=device).normal_(200 * shift - 100, 0.1 + 9.9 * scale, generator=generator)
    return (x,)


def _sum_reference(x: torch.Tensor) -> torch.Tensor:
    # In pieces, so that the float64 copy stays small beside a tensor that fills the GPU.
    pieces = [piece.sum(dtype=torch.float64) for piece in x.reshape(-1).split(1 << 26)]
    return torch.stack(pieces).sum().float()


def _add_inputs(
    n: int, device: torch.device | str, seed: int = 0, dtype: torch.dtype = torch.float16
) -> Tensors:
    generator = _generator(device, seed)
    return tuple(torch.randn(n, generator=generator, device=device, dtype=dtype) for _ in "ab")


def _histogram_inputs(n: int, device: torch.device | str, seed: int = 0, hot: float = 0.1) -> Tensors:
    """Uniform bytes, of which the share `hot` is then set to one random value."""
    generator = _generator(device, seed)
    x = torch.randint(BINS, (n,), generator=generator, device=device, dtype=torch.uint8)
    hot_value = int(torch.randint(BINS, (), generator=generator, device=device))
    is_hot = torch.empty(n, device=device, dtype=torch.bool).bernoulli_(hot, generator=generator)
    return (x.masked_fill_(is_hot, hot_value),)


def _histogram_reference(x: torch.Tensor) -> torch.Tensor:
    return torch.bincount(x.reshape(-1), minlength=BINS)


SUM = Problem("sum", _sum_inputs, _sum_reference, 4, 52_428_800, rtol=1e-5, atol=1e-8)
ADD = Problem("add", _add_inputs, torch.add, 6, 16384**2)
HISTOGRAM = Problem("histogram", _histogram_inputs, _histogram_reference, 1, 10_485_760)
PROBLEMS = {problem.name: problem for problem in (SUM, ADD, HISTOGRAM)}
