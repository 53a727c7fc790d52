"""Ranking models on a shared backbone: each adds a few weights, a loss and an intervention."""
