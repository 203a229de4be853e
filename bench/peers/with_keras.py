"""The dense job in `model.fit`. It prints the samples a second of the median epoch."""

import itertools
import statistics
import time
from typing import Any

import jobs
import keras

import shardwell.keras as sw

worker = sw.init()
hidden = [keras.layers.Dense(width, "relu") for width in jobs.WIDTHS[1:-1]]
model = keras.Sequential(
    [keras.Input(jobs.WIDTHS[:1]), *hidden, keras.layers.Dense(jobs.WIDTHS[-1])]
)
model.compile(keras.optimizers.Adam(), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
sw.distribute(model)

images, labels = jobs.data("dense")
times: list[float] = []


def note_time(*_: Any) -> None:
    times.append(time.perf_counter())


clock = keras.callbacks.LambdaCallback(on_train_begin=note_time, on_epoch_end=note_time)
model.fit(
    images, labels, jobs.BATCH["dense"] * worker.count, epochs=3, verbose=0, callbacks=[clock]
)
if worker.is_chief:
    print(
        statistics.median(len(images) / (end - start) for start, end in itertools.pairwise(times))
    )
