"""Trains each case with Keras alone and then distributed, and compares. usage: [CASE...]"""

import sys
import warnings

import keras
import numpy as np
import pytest
from keras import layers, optimizers

import shardwell
import shardwell.keras as sw

worker = sw.init()
warnings.filterwarnings("ignore", ".*will be ignored")
random = np.random.default_rng(0)
X = random.normal(size=(313, 6)).astype(np.float32)  # Ten batches, the last of 25.
Y = (X[:, :1] * X[:, 1:2] + X[:, 2:3] > 0.8).astype(np.float32)
IS_TORCH = keras.backend.backend() == "torch"
COUNTS = "true_positives", "false_positives", "true_negatives", "false_negatives"


def mlp(kind=keras.Sequential, **dense):
    return kind([keras.Input((6,)), layers.Dense(8, "tanh", **dense), layers.Dense(1, "sigmoid")])


def compiled(model, optimizer, **named):
    kinds = (getattr(keras.metrics, each.title().replace("_", "")) for each in COUNTS)
    metrics = [kind(name=name) for kind, name in zip(kinds, COUNTS, strict=True)]
    model.compile(optimizer, "binary_crossentropy", metrics=metrics, **named)
    return model


def compare(train, tolerance=1e-4):
    """`train(prepare)` returns a model that it has fitted after `prepare(model)`."""
    results = []
    for prepare in (lambda model: model), sw.distribute:
        keras.utils.set_random_seed(1)
        results.append(train(prepare))
    alone, together = results
    for theirs, ours in zip(alone.get_weights(), together.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance)
    assert together.history.history.keys() == alone.history.history.keys()
    for name, theirs in alone.history.history.items():
        ours = together.history.history[name]
        if IS_TORCH and name in COUNTS and "val_loss" in alone.history.history:
            continue  # There Keras lets validation overwrite the counts of training.
        slack = 0 if name.endswith(COUNTS) else tolerance
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=slack, err_msg=name)
    return alone, together


def fitting(make_optimizer, make_model=mlp, data=lambda: (X, Y), callbacks=list, **named):
    def train(prepare):
        model = prepare(compiled(make_model(), make_optimizer()))
        options = {"epochs": 2, "validation_data": (X[:70], Y[:70])} | named
        model.fit(*data(), shuffle=False, verbose=0, callbacks=callbacks(), **options)
        return model

    return train


def optimizers_for_100_steps():
    for name in "SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Nadam":
        make = getattr(optimizers, name)
        models = compare(fitting(make, epochs=10, class_weight={0: 1, 1: 4}, validation_data=None))
        for theirs, ours in zip(*(each.optimizer.variables for each in models), strict=True):
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-4, rtol=1e-4)


def optimizer_options():
    def decays_only_kernels():
        optimizer = optimizers.Adam(0.01, epsilon=1e-2, weight_decay=0.5, global_clipnorm=0.1)
        optimizer.exclude_from_weight_decay(var_names=["bias"])
        return optimizer

    cosine = optimizers.schedules.CosineDecay(0.1, 15)
    for make in (
        lambda: optimizers.SGD(cosine, momentum=0.9, nesterov=True, weight_decay=0.1),
        decays_only_kernels,
        lambda: optimizers.RMSprop(cosine, 0.9, 0.5, 1e-2, True, weight_decay=0.1, clipvalue=0.02),
        lambda: optimizers.Adagrad(0.1, 0.0, 1e-2, weight_decay=0.1, clipnorm=0.05),
        lambda: optimizers.LossScaleOptimizer(optimizers.SGD(0.1), 2.0**10, 3),
        lambda: optimizers.SGD(0.1, gradient_accumulation_steps=3, use_ema=True),
    ):
        compare(fitting(make))
    constrained = {"kernel_constraint": keras.constraints.MaxNorm(0.5), "kernel_regularizer": "l2"}
    compare(fitting(optimizers.Adam, lambda: mlp(**constrained)))


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return X[index * 32 :][:32], Y[index * 32 :][:32]


def kinds_of_data():
    import tensorflow as tf

    whole = tf.data.Dataset.from_tensor_slices((X, Y))
    for data, named in (
        (lambda: [Batches()], {"class_weight": {0: 1, 1: 2}, "validation_data": Batches()}),
        (lambda: [whole.filter(lambda x, _: x[0] < 1).batch(32)], {}),  # Of unknown length.
        (lambda: [whole.repeat().batch(32)], {"steps_per_epoch": 7}),
        (lambda: (X[:97], Y[:97]), {"validation_data": None, "validation_split": 0.33}),  # 64 + 1.
    ):
        compare(fitting(optimizers.Adam, data=data, **named))


class Meddler(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.model.layers[0].bias.assign(self.model.layers[0].bias * 0.5)

    def on_train_batch_end(self, batch, logs=None):
        kernel = self.model.layers[1].kernel
        kernel.assign(keras.ops.clip(kernel, -0.3, 0.3))
        self.model.stop_training = int(self.model.optimizer.iterations.numpy()) == 14


def callbacks():
    def patient():
        return [
            keras.callbacks.ReduceLROnPlateau(patience=1, min_delta=0.1, factor=0.5),
            keras.callbacks.EarlyStopping(patience=3, min_delta=0.1, restore_best_weights=True),
        ]

    _, model = compare(fitting(lambda: optimizers.SGD(0.1), callbacks=patient, epochs=30))
    assert 3 < len(model.history.epoch) < 30
    _, model = compare(
        fitting(lambda: optimizers.SGD(0.1), callbacks=lambda: [Meddler()], epochs=4)
    )
    assert model.history.epoch == [0, 1]


def fine_tuning():
    def train(prepare):
        model = prepare(mlp())
        for is_frozen, optimizer in (True, optimizers.Adam(0.01)), (False, optimizers.RMSprop()):
            model.layers[0].trainable = not is_frozen
            compiled(model, optimizer)
            for _ in range(2):
                model.fit(X, Y, shuffle=False, verbose=0)
                model.layers[1].bias.assign([0.25])
        return model

    compare(train)


def batch_norm_is_shared():
    for optimizer in optimizers.Adam(), optimizers.Lion():
        norm = layers.BatchNormalization(momentum=0.5)
        model = keras.Sequential([keras.Input((6,)), norm, layers.Dropout(0.5), layers.Dense(1)])
        sw.distribute(compiled(model, optimizer)).fit(X[:32] + 5, Y[:32], verbose=0)
        np.testing.assert_allclose(norm.moving_mean.numpy(), (X[:32] + 5).mean(0) / 2, atol=1e-5)
        own = np.concatenate([each.ravel() for each in model.get_weights()])
        assert all((theirs == own).all() for theirs in worker.all_gather(own))


def embeddings():
    small = np.arange(313 * 3).reshape(313, 3) * 7 % 50
    large = small * (2**57 + 1) - 2**62
    first_rows = random.normal(size=(50, 4)).astype(np.float32)
    trained = []
    for ids, is_ours in (small, False), (large, True):
        keras.utils.set_random_seed(1)
        head = layers.Dense(1, "sigmoid")
        table = sw.Embedding(4, name="items") if is_ours else layers.Embedding(50, 4)
        model = keras.Sequential([keras.Input((3,), dtype="int64"), table, layers.Flatten(), head])
        head.set_weights([np.full((12, 1), 0.1), np.zeros(1)])
        if is_ours:
            table.set_rows(np.arange(50) * (2**57 + 1) - 2**62, first_rows)
            sw.distribute(model)
        else:
            table.set_weights([first_rows])
        compiled(model, optimizers.Adagrad(0.5)).fit(ids, Y, epochs=2, shuffle=False, verbose=0)
        trained.append(model.predict(ids, verbose=0))
    np.testing.assert_allclose(trained[1], trained[0], atol=1e-5)
    assert not np.any(keras.ops.convert_to_numpy(table(np.array([12345]))))
    model.save("items.keras")
    worker.barrier()
    loaded = keras.models.load_model("items.keras")
    np.testing.assert_allclose(loaded.predict(large, verbose=0), trained[0], atol=1e-5)

    table = sw.Embedding(4, optimizer=shardwell.Adagrad(0.5))
    model = keras.Sequential([keras.Input((3,), dtype="int64"), table, layers.Flatten(), head])
    losses = sw.distribute(compiled(model, optimizers.Lion(0.0))).fit(
        large, large[:, :1] % 2, epochs=5, verbose=0
    )
    assert losses.history["loss"][-1] < losses.history["loss"][0] - 0.05


def refusals():
    class TwoOptimizers(keras.Sequential):
        def train_step(self, *arguments):
            return ({}, arguments[0]) if len(arguments) == 2 else {}

    def with_table(dtype):
        return keras.Sequential(
            [keras.Input((6,), dtype=dtype), sw.Embedding(2), layers.Flatten(), layers.Dense(1)]
        )

    def synchronized():
        return keras.Sequential(
            [keras.Input((6,)), layers.BatchNormalization(synchronized=True), layers.Dense(1)]
        )

    def fit(model, optimizer="adam", loss="mse", x=X, y=Y, **named):
        model.compile(optimizer, loss)
        sw.distribute(model).fit(x, y, verbose=0, **named)

    ids = X.astype(np.int64)
    best = keras.callbacks.EarlyStopping(restore_best_weights=True)
    for expected, call in {
        "one call of self.optimizer": lambda: fit(mlp(TwoOptimizers)),
        "has the reduction 'sum'": lambda: fit(mlp(), loss=keras.losses.Huber(reduction="sum")),
        "different batches": lambda: fit(mlp(), y=Y + worker.index),
        "Give init an out": lambda: fit(mlp(), callbacks=[keras.callbacks.BackupAndRestore("b")]),
        "layer its own": lambda: fit(with_table("int64"), "lion", x=ids),
        "rows of a table": lambda: fit(with_table("int64"), x=ids, callbacks=[best]),
        "generator of the batches": lambda: sw.distribute(mlp()).train_on_batch(X, Y),
    }.items():
        with pytest.raises(shardwell.Error, match=expected):
            call()
    with pytest.raises(TypeError, match='dtype="int64"'):
        with_table("float32")
    if keras.backend.backend() == "tensorflow":
        with pytest.raises(shardwell.Error, match="synchronized"):
            fit(synchronized())


for case in sys.argv[1:]:
    globals()[case]()
    if worker.is_chief:
        print(case, "holds", flush=True)
