"""ParameterServerStrategy with 1 ps and 2 workers. usage: with_tensorflow.py dense|sparse"""

import contextlib
import json
import os
import socket
import subprocess
import sys
from typing import Any

import jobs
import tensorflow as tf
import tf_keras as keras

STEPS_PER_CALL = 20  # Far kinder than one, which Model.fit has by default.


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def build(job: str) -> tuple[Any, Any, Any]:
    layers = keras.layers
    if job == "dense":
        hidden = [layers.Dense(width, "relu") for width in jobs.WIDTHS[1:-1]]
        model = keras.Sequential(
            [layers.Input(jobs.WIDTHS[0]), *hidden, layers.Dense(jobs.WIDTHS[-1])]
        )
        return model, keras.optimizers.legacy.Adam(), tf.nn.sparse_softmax_cross_entropy_with_logits
    table = [
        layers.Input(jobs.FIELDS, dtype="int64"),
        layers.Embedding(jobs.ROWS, jobs.DIM),
        layers.Flatten(),
    ]
    model = keras.Sequential(
        [*table, layers.Dense(jobs.HIDDEN, "relu"), layers.Dense(1), layers.Reshape(())]
    )
    return model, keras.optimizers.legacy.Adagrad(0.05), tf.nn.sigmoid_cross_entropy_with_logits


def measure(job: str, cluster: dict[str, list[str]]) -> float:
    resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
        tf.train.ClusterSpec(cluster), rpc_layer="grpc"
    )
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        model, optimizer, loss = build(job)
    inputs, labels = jobs.data(job)
    batch = jobs.BATCH[job]

    def batches() -> Any:
        arrays = tf.constant(inputs), tf.constant(labels)
        rows = tf.data.Dataset.range(len(inputs)).shuffle(len(inputs)).repeat().batch(batch, True)
        return rows.map(lambda some: tuple(tf.gather(array, some) for array in arrays)).prefetch(2)

    def step(features: Any, targets: Any) -> None:
        with tf.GradientTape() as tape:
            value = tf.reduce_mean(loss(targets, model(features)))
        optimizer.minimize(value, model.trainable_variables, tape=tape)

    def steps(source: Any) -> None:
        for _ in tf.range(STEPS_PER_CALL):
            strategy.run(step, next(source))

    traced = tf.function(steps)
    source = iter(coordinator.create_per_worker_dataset(tf.function(batches)))
    calls = len(inputs) // (batch * STEPS_PER_CALL)

    def run_epoch() -> int:
        for _ in range(calls):
            coordinator.schedule(traced, (source,))
        coordinator.join()
        return calls * STEPS_PER_CALL * batch

    return jobs.median_rate(run_epoch)


def main(job: str, *task: str) -> None:
    if task:
        tf.distribute.Server(json.loads(task[0]), task[1], int(task[2]), "grpc").join()
    cluster = {"ps": [free_address()], "worker": [free_address(), free_address()]}
    with contextlib.ExitStack() as servers:
        for role, index in ("ps", "0"), ("worker", "0"), ("worker", "1"):
            servers.callback(
                subprocess.Popen(
                    [sys.executable, __file__, job, json.dumps(cluster), role, index]
                ).kill
            )
        print(measure(job, cluster), flush=True)
    os._exit(0)  # The coordinator's threads would wait for the servers.


if __name__ == "__main__":
    main(*sys.argv[1:])
