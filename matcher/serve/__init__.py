"""The HTTP server."""

from matcher.serve.app import create_app

__all__ = ["create_app"]
