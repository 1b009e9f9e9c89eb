"""How one record is encoded, a file for each format."""

from collections.abc import Callable
from typing import Any

Reader = Callable[[bytes], Any]  # from a payload to an event, or to JSON
