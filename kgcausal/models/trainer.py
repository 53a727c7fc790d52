"""The training loop that all models share."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from kgcausal.base.errors import TrainingError
from kgcausal.models import parallel
from kgcausal.models.settings import Settings
from kgcausal.runtime.progress import progress_bar

AVERAGING = 0.1  # the newest step's share of the running average of the weights
_MIN_GAIN = 0.002  # a smaller relative gain on validation does not renew patience


@dataclass(frozen=True)
class Trained[Module: nn.Module]:
    network: Module
    steps: int  # the steps behind the kept weights
    score: float = -torch.inf  # on validation


def train[Module: nn.Module](
    network: Module,
    loss: Callable[[Module], Tensor],
    settings: Settings,
    *,
    validate: Callable[[Module], float] | None = None,
    steps: int | None = None,
    fall: float = torch.inf,
    fewest: int = 0,
    averaging: float = AVERAGING,
    description: str = "Training",
) -> Trained[Module]:
    """Minimise `loss` with AdamW, and return a running average of the weights.

    With `validate` (higher is better), stop when it no longer improves and keep the best weights.
    It also stops at the second result in a row without a gain, if that is `fall` under the best.
    Validation starts after the `fewest` steps.
    """
    steps = min(steps or settings.max_steps, settings.max_steps)
    learned = [values for values in network.parameters() if values.requires_grad]
    for values in learned:
        values.data = values.data.contiguous()  # the fused step pairs numbers by their address
    optimiser = torch.optim.AdamW(
        learned, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    average = copy.deepcopy(network).requires_grad_(False)
    best, waited = Trained(average, steps), 0
    with progress_bar(description, None if validate else steps, "steps") as bar:
        for step in range(1, steps + 1):
            with torch.enable_grad():
                optimiser.zero_grad()
                (value := loss(network)).backward(inputs=learned)
            parallel.average([values.grad for values in learned if values.grad is not None])
            optimiser.step()
            for kept, live in zip(average.parameters(), network.parameters(), strict=True):
                kept.lerp_(live.detach(), max(averaging, 1 / step))
            bar.update()
            if step % settings.validate_every and step < steps:
                continue
            _check_finite(average, value, step, settings)
            if validate is None or step < min(fewest, steps):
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


def _check_finite(network: nn.Module, loss: Tensor, step: int, settings: Settings) -> None:
    if not all(torch.isfinite(values.square().sum()) for values in (loss, *network.parameters())):
        raise TrainingError(
            f"training diverged by step {step}: lower learning_rate from {settings.learning_rate:g}"
        )
