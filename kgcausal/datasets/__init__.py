"""Simulated worlds whose causes are known."""

from kgcausal.datasets.films import World, simulate_films

__all__ = ["World", "simulate_films"]
