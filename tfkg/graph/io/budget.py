"""Early rejection of input that cannot fit in memory."""

import psutil

from tfkg import memory
from tfkg.errors import InputError

# Building a graph holds the text, its distinct labels, and several integer arrays per row.
_TEXT_OVERHEAD_FACTOR = 1.5
_OVERHEAD_BYTES_PER_ROW = 48
# A shorter prefix of a file is too small a sample of its compression ratio.
_MIN_EXTRAPOLATED_BYTES = 1 << 27


class MemoryBudget:
    """The memory that is left for one input under the process's limit.

    Args:
        origin: The name of the input, for the error message.
    """

    def __init__(self, origin: str) -> None:
        self._origin = origin
        self._limit = memory.get_memory_limit()
        self._available_bytes = self._limit - psutil.Process().memory_info().rss

    def check_size(self, byte_count: int, row_count: int = 0, read_fraction: float = 1.0) -> None:
        """Raises `InputError` if the whole input is projected to exceed the budget.

        Args:
            byte_count: The bytes of text retained so far.
            row_count: The rows retained so far.
            read_fraction: The fraction of the input that they came from.
        """
        required_bytes = _TEXT_OVERHEAD_FACTOR * byte_count + _OVERHEAD_BYTES_PER_ROW * row_count
        if required_bytes >= _MIN_EXTRAPOLATED_BYTES and 0 < read_fraction < 1:
            required_bytes /= read_fraction
        # Small inputs pass even where other allocations have used up the budget.
        if required_bytes > max(self._available_bytes, self._limit // 100):
            raise InputError(
                f"{self._origin} is too large: it needs at least {required_bytes / 2**30:,.2f} GiB "
                f"of memory, and {max(self._available_bytes, 0) / 2**30:,.2f} GiB of the limit of "
                f"{self._limit / 2**30:,.2f} GiB is free. Use a subset of its rows, or a machine "
                "or container with more memory."
            )
