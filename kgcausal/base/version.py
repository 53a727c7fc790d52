"""The version, where any package may import it."""

__version__ = "0.1.0"
