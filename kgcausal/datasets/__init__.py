"""Simulated worlds whose causes are known, and public sets by name."""

from kgcausal.datasets.films import PLANTED, World, simulate_films
from kgcausal.datasets.studies import (
    Drift,
    Study,
    simulate_circles,
    simulate_contexts,
    simulate_drift,
    simulate_slates,
)

__all__ = [
    "PLANTED",
    "Drift",
    "Study",
    "World",
    "simulate_circles",
    "simulate_contexts",
    "simulate_drift",
    "simulate_films",
    "simulate_slates",
]
