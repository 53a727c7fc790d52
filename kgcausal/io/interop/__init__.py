"""Graphs to and from other libraries' objects, with their ids and types kept."""
