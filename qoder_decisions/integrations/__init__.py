"""Adapters for agent frameworks and Dask. Each module needs the extra of its name."""

from ._conversation import conversation_state

__all__ = ["conversation_state"]
