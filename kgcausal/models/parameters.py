"""A model's weights while they are trained."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn


class Parameters(nn.Module):
    def __init__(
        self, learned: Mapping[str, object], fixed: Mapping[str, object] | None = None
    ) -> None:
        super().__init__()
        for name, values in learned.items():
            self.register_parameter(name, nn.Parameter(_tensor(values).clone()))
        for name, constant in (fixed or {}).items():
            self.register_buffer(name, _tensor(constant))

    def absorb(self, prefix: str, other: Parameters) -> None:
        for name, values in other.named_parameters():
            self.register_parameter(prefix + name, values)
        for name, constant in other.named_buffers():
            self.register_buffer(prefix + name, constant)

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters()) | dict(self.named_buffers())

    def settled(self) -> dict[str, Tensor]:
        return {name: values.detach().cpu() for name, values in self.weights().items()}


def absorbed(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The weights that bear a prefix, under their own names."""
    return {name.removeprefix(prefix): v for name, v in weights.items() if name.startswith(prefix)}


def _tensor(values: object) -> Tensor:
    tensor = values.detach() if isinstance(values, Tensor) else torch.tensor(np.asarray(values))
    return tensor.float() if tensor.is_floating_point() else tensor


class Draws:
    """Initial weights, from a generator of their own, so that no global state is touched."""

    def __init__(self, seed: int) -> None:
        self._generator = torch.Generator().manual_seed(seed)

    def __call__(self, *shape: int, spread: float = 0.1) -> Tensor:
        return spread * torch.randn(*shape, generator=self._generator, dtype=torch.float32)
