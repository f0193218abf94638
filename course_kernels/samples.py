"""Made-up bytes with the statistics of real ones, for the histogram lessons.

Each function returns `n` bytes, the same on every machine, and fits `ck.sweep`'s `inputs=`. A sample
repeats after PERIOD bytes.
"""

import numpy as np
import torch

HEIGHT, WIDTH = 320, 480  # of the photograph, which is stored row by row
PERIOD = HEIGHT * WIDTH
Device = torch.device | str

# Common English words, roughly by falling frequency.
_WORDS = (
    "the of and to a in that is was it for he as with his on be at by had not are but from or have they "
    "which one you were her all she there would their we him been has when who will more no if out so said "
    "what up its about into than them can only other new some could time these two may then first people "
    "water little very after just where most know through back much before good think right same work "
    "between never under while might house again small found every question always example together"
)


def noise(n: int, device: Device = "cpu") -> torch.Tensor:
    """Every value equally likely, as in a compressed or encrypted file."""
    return _repeated(_random().randint(256, size=PERIOD), n, device)


def photograph(n: int, device: Device = "cpu") -> torch.Tensor:
    """A grey landscape: an overexposed sky that fades towards two ranges of hills and a field."""
    random = _random()
    down, across = np.meshgrid(np.linspace(0, 1, HEIGHT), np.linspace(0, 1, WIDTH), indexing="ij")
    light = 285 - 150 * down + 12 * np.sin(4 * across + 9 * down)
    grain = np.full_like(light, 0.8)
    for horizon, height, shade, roughness in (
        (0.52, 0.09, 160, 2),
        (0.66, 0.06, 105, 5),
        (0.82, 0.02, 60, 12),
    ):
        ridge = sum(np.sin(5 * k * across + random.uniform(0, 7)) / k**1.3 for k in (1, 2, 3, 5, 8, 13))
        below = down - horizon - height * ridge
        light = np.where(below > 0, shade - 110 * below, light)
        grain = np.where(below > 0, roughness, grain)
    return _repeated(random.normal(light, grain).round().clip(0, 255), n, device)


def text(n: int, device: Device = "cpu") -> torch.Tensor:
    """Sentences of English words in random order, in ASCII. A few words make up most of it."""
    random, words = _random(), _WORDS.split()
    weight = 1 / (np.arange(len(words)) + 4)
    chosen = random.choice(words, size=(PERIOD // 36, 12), p=weight / weight.sum())
    prose = " ".join(" ".join(sentence).capitalize() + "." for sentence in chosen.tolist())
    return _repeated(np.frombuffer(prose.encode(), np.uint8), n, device)


def weights(n: int, device: Device = "cpu") -> torch.Tensor:
    """A network's weights in 8 bits, with 128 for zero. Rare outliers set the scale, and squeeze the rest."""
    values = _random().standard_t(5, size=PERIOD)
    return _repeated((128 + 127 * values / np.abs(values).max()).round(), n, device)


def _random() -> np.random.RandomState:
    return np.random.RandomState(0)  # unlike default_rng, it gives the same numbers in every NumPy release


def _repeated(values: np.ndarray, n: int, device: Device) -> torch.Tensor:
    if n < 0:
        raise ValueError(f"n is a number of bytes, so it cannot be {n}")
    once = torch.from_numpy(values.ravel()[:PERIOD].astype(np.uint8)).to(device)
    return once.repeat(n // PERIOD + 1)[:n]
