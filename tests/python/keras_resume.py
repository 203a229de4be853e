"""A fit with dropout and callbacks that can be cut short. usage: OUT OPTIMIZER [HOW ITERATION]"""

import json
import sys
from pathlib import Path

import keras
import numpy as np

import shardwell.keras as sw

out, optimizer, *cut = sys.argv[1:]
worker = sw.init(out=out)
x = np.random.normal(size=(320, 40)).astype(np.float32)
y = (x[:, :1] + x[:, 1:2] > 0).astype(np.float32)


class Counting(keras.callbacks.Callback):
    batches = 0

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1
        if cut and self.batches == int(cut[1]) and worker.index == 1:
            if cut[0] == "raise":
                raise RuntimeError("cut short")
            worker.interrupt()


layers = [
    keras.layers.Dense(16, "relu"),
    keras.layers.BatchNormalization(),
    keras.layers.Dropout(0.2),
]
model = keras.Sequential([keras.Input((40,)), *layers, keras.layers.Dense(1, "sigmoid")])
counts = keras.metrics.TruePositives(name="tp"), keras.metrics.FalseNegatives(name="fn")
model.compile(keras.optimizers.get(optimizer), "binary_crossentropy", metrics=[*counts])
model.optimizer.learning_rate = 0.01
callbacks = [
    keras.callbacks.CSVLogger(f"{out}/log.csv"),  # It does not see the rate that the next adds.
    keras.callbacks.ReduceLROnPlateau(patience=2, min_delta=1.0, factor=0.5),
    keras.callbacks.EarlyStopping(patience=5, min_delta=0.15, restore_best_weights=True),
    Counting(),
]
history = sw.distribute(model).fit(x, y, 32, 30, 2, callbacks, validation_split=0.2)
result = {
    "history": history.history,
    "weights": [each.tolist() for each in model.get_weights()],
    "positives": float(y[:256].sum()),
}
Path(out, f"result{worker.index}.json").write_text(json.dumps(result))
