"""A JSON API and an explorer over one model. It needs the extra `serve`."""

from kgcausal.server.app import create_app
from kgcausal.server.listening import serve

__all__ = ["create_app", "serve"]
