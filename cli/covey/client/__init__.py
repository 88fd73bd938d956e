"""The Python clients."""

from covey.client.clients import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
