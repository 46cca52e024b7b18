"""Tables as training sees them: in memory, streamed from files, or on Spark."""

from typing import TYPE_CHECKING

from ...model import public_names

if TYPE_CHECKING:
    from .budget import memory_budget, size_text
    from .dataset import Block, Dataset, TableSource, Total
    from .local import LocalSource
    from .memory import MemoryDataset, array_dataset, fits_in_memory
else:
    __all__, __getattr__, __dir__ = public_names(__name__)
