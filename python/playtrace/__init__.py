"""Read playtrace corpora, and write recordings.

`playtrace.torch` feeds PyTorch, `playtrace.ray` curates on a cluster, and `playtrace_twin` is the
model in PyTorch.
"""

from ._corpus import Corpus
from ._filters import Filters
from ._native import VERSION as __version__
from ._native import Error
from ._windows import Window, Windows
from ._writer import Writer

__all__ = ["Corpus", "Error", "Filters", "Window", "Windows", "Writer", "__version__"]
