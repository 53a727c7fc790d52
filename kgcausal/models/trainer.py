"""The training loop that all models share."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from kgcausal.errors import TrainingError
from kgcausal.models import parallel
from kgcausal.models.settings import Settings
from kgcausal.progress import progress_bar

Network = TypeVar("Network", bound=nn.Module)

_AVERAGING = 0.1  # the newest step's share of the running average of the weights
_MIN_GAIN = 0.002  # a smaller relative gain on validation does not renew patience


@dataclass(frozen=True)
class Trained(Generic[Network]):
    network: Network
    steps: int  # the steps behind the kept weights
    score: float = -torch.inf  # on validation


def train(
    network: Network,
    loss: Callable[[Network], Tensor],
    settings: Settings,
    *,
    validate: Callable[[Network], float] | None = None,
    steps: int | None = None,
    fall: float = torch.inf,
    description: str = "Training",
) -> Trained[Network]:
    """Minimise `loss` with AdamW, and return a running average of the weights.

    With `validate` (higher is better), stop when it no longer improves and keep the best weights.
    It also stops at the second result in a row without a gain, if that is `fall` under the best.
    """
    steps = min(steps or settings.max_steps, settings.max_steps)
    optimiser = _AdamW(list(network.parameters()), settings)
    average = copy.deepcopy(network).requires_grad_(False)
    best, waited = Trained(average, steps), 0
    with progress_bar(description, None if validate else steps, "steps") as bar:
        for step in range(1, steps + 1):
            with torch.enable_grad():
                value = loss(network)
                optimiser.step(value)
            for kept, live in zip(average.parameters(), network.parameters(), strict=True):
                kept.lerp_(live.detach(), max(_AVERAGING, 1 / step))
            bar.update()
            if step % settings.validate_every and step < steps:
                continue
            _check_finite(average, value, step, settings)
            if validate is None:
                continue
            score = parallel.agreed(validate(average), value.device)
            bar.set_postfix(validation=f"{score:.4f}", refresh=False)
            waited = 0 if score - _MIN_GAIN * abs(score) > best.score else waited + 1
            if score >= best.score:
                best = Trained(copy.deepcopy(average), step, score)
            if waited >= settings.patience or (
                waited >= 2 and best.score - score > fall * abs(score)
            ):
                break
    return best


class _AdamW:
    """torch's own AdamW step, without its Optimizer class, which takes two seconds to import."""

    def __init__(self, parameters: list[nn.Parameter], settings: Settings) -> None:
        self._settings = settings
        self._parameters = [values for values in parameters if values.requires_grad]
        for values in self._parameters:
            values.data = values.data.contiguous()  # the fused step pairs numbers by their address
        self._states = [
            (
                torch.zeros_like(values),
                torch.zeros_like(values),
                torch.zeros((), device=values.device),
            )
            for values in self._parameters
        ]

    def step(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, allow_unused=True)
        used = [
            (values, gradient.contiguous(), *state)
            for values, gradient, state in zip(
                self._parameters, gradients, self._states, strict=True
            )
            if gradient is not None
        ]
        values, slopes, means, squares, steps = map(list, zip(*used, strict=True))
        parallel.average(slopes)
        settings = self._settings
        with torch.no_grad():
            adamw(
                *(values, slopes, means, squares, [], steps),
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.999,
                lr=settings.learning_rate,
                weight_decay=settings.weight_decay,
                eps=1e-8,
                maximize=False,
            )


def _check_finite(network: nn.Module, loss: Tensor, step: int, settings: Settings) -> None:
    if not all(torch.isfinite(values.square().sum()) for values in (loss, *network.parameters())):
        raise TrainingError(
            f"training diverged by step {step}: lower learning_rate from {settings.learning_rate:g}"
        )
