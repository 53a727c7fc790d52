"""Simulated worlds whose causes are known."""

from kgcausal.datasets.films import PLANTED, World, simulate_films

__all__ = ["PLANTED", "World", "simulate_films"]
