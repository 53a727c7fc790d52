"""Settings that every model has, checked when the model is made."""

import torch
from pydantic import Field

from kgcausal.base.errors import KgcausalError
from kgcausal.base.options import Options


class Settings(Options):
    seed: int = Field(default=0, ge=0, lt=2**63)
    learning_rate: float = Field(default=0.03, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    max_steps: int = Field(default=2000, ge=1)
    validate_every: int = Field(default=20, ge=1)
    patience: int = Field(default=3, ge=1)


class BatchSettings(Settings):
    """For models that are trained by a softmax over items."""

    steps: int | None = Field(default=None, ge=1)
    batch_users: int = Field(default=1024, ge=1)
    batch_items: int = Field(default=4096, ge=2)


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, and otherwise the CPU."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
        raise KgcausalError(f"device must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise KgcausalError(f"device {name} is not available: use cpu or auto")
    return torch.device(kind, int(number)) if number else torch.device(kind)
