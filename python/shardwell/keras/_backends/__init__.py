"""The little that differs between Keras's back ends."""

import importlib

import keras

from ...errors import Error
from . import base

if keras.backend.backend() not in ("jax", "tensorflow", "torch"):
    raise Error(
        "usage", "this back end cannot train. Set KERAS_BACKEND to jax, tensorflow or torch"
    )

Backend: type[base.Backend] = importlib.import_module(
    f".{keras.backend.backend()}", __name__
).Backend
