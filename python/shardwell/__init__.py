"""A parameter server for MPI clusters. Start at `run`, or for PyTorch at `shardwell.torch`."""

from ._library import api as _api
from .errors import Error
from .job import Job, Launcher, Options, run
from .queues import Field, Queue
from .reader import CheckpointReader, StoredVariable
from .rules import (
    Adagrad,
    Adam,
    AdamW,
    Constant,
    CosineDecay,
    Decay,
    Ftrl,
    Glorot,
    He,
    Initializer,
    Momentum,
    Normal,
    Optimizer,
    RmsProp,
    RowwiseAdagrad,
    Sgd,
    StepDecay,
    Uniform,
)
from .step import Step, StepResult, WorkQueue
from .tasks import Future, Tasks
from .variables import Bags, Handle, OptimizerState, Table, Tensor
from .worker import Counter, Resumed, ShardStats, Timing, Worker

__version__: str = _api.sw_version().decode()

__all__ = [
    "Adagrad",
    "Adam",
    "AdamW",
    "Bags",
    "CheckpointReader",
    "Constant",
    "CosineDecay",
    "Counter",
    "Decay",
    "Error",
    "Field",
    "Ftrl",
    "Future",
    "Glorot",
    "Handle",
    "He",
    "Initializer",
    "Job",
    "Launcher",
    "Momentum",
    "Normal",
    "Optimizer",
    "OptimizerState",
    "Options",
    "Queue",
    "Resumed",
    "RmsProp",
    "RowwiseAdagrad",
    "Sgd",
    "ShardStats",
    "Step",
    "StepDecay",
    "StepResult",
    "StoredVariable",
    "Table",
    "Tasks",
    "Tensor",
    "Timing",
    "Uniform",
    "WorkQueue",
    "Worker",
    "run",
]
