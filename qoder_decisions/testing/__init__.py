"""An emulator of the service, for tests and demos. No model stands behind its answers."""

from ._server import Emulator

__all__ = ["Emulator"]
