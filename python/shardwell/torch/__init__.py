"""PyTorch on shardwell. Call `init` first, and use these classes in place of PyTorch's own."""

from .bags import EmbeddingBag, EmbeddingBagCollection
from .data import DataLoader, epochs
from .embedding import Embedding
from .optimizers import SGD, Adagrad, Adam, AdamW, RMSprop
from .start import init, keep, local

__all__ = [
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "DataLoader",
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "RMSprop",
    "epochs",
    "init",
    "keep",
    "local",
]
