"""Keras 3 on shardwell. Call `init` first, and `distribute` on the compiled model."""

from .embedding import Embedding
from .start import distribute, init

__all__ = ["Embedding", "distribute", "init"]
