"""Guards, and adapters for agent frameworks and Dask. A module may need the extra of its name."""

from .. import _pickles
from ._conversation import conversation_state
from ._guard import BlockedError, Guard, Verdict

__all__ = ["BlockedError", "Guard", "Verdict", "conversation_state"]

_pickles.publish(__name__, former_modules=[])
