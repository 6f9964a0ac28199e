import os

import pytest

needs_posix = pytest.mark.skipif(os.name != "posix", reason="It needs signals, forks or the like.")
