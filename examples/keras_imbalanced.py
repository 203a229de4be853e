"""Finds a rare class with Keras, on a ps and any number of workers.

usage: keras_imbalanced.py TABLE.csv FOLDER

The table has numbers and no header, and its last column is the label, 1 for the rare class.
"""

import sys
from pathlib import Path

import keras
import numpy as np

import shardwell.keras as sw

BATCH = 256
out = Path(sys.argv[2])
worker = sw.init(out=out)  # ps tasks serve here.

table = np.loadtxt(sys.argv[1], np.float32, delimiter=",", quotechar="'")
np.random.shuffle(table)  # init has seeded every worker alike.
features, labels = table[:, :-1], (table[:, -1:] == 1).astype(np.float32)
held_out = len(table) // 4
validation = features[:held_out], labels[:held_out]
features, labels = features[held_out:], labels[held_out:]

# Resample, so that both classes are equally frequent in training.
classes = [np.flatnonzero(labels == each) for each in (0, 1)]
chosen = np.concatenate([np.random.choice(each, max(map(len, classes))) for each in classes])

scaling = keras.layers.Normalization(mean=features.mean(0), variance=features.var(0))
model = keras.Sequential(
    [
        keras.Input(features.shape[1:]),
        scaling,
        keras.layers.Dense(32, activation="relu"),
        keras.layers.Dropout(0.3),
        keras.layers.Dense(1, activation="sigmoid"),
    ]
)
metrics = [
    keras.metrics.TruePositives(name="tp"),
    keras.metrics.FalsePositives(name="fp"),
    keras.metrics.TrueNegatives(name="tn"),
    keras.metrics.FalseNegatives(name="fn"),
    keras.metrics.Precision(name="precision"),
    keras.metrics.Recall(name="recall"),
    keras.metrics.AUC(name="auc"),
    keras.metrics.AUC(name="prc", curve="PR"),
]
model.compile(optimizer=keras.optimizers.Adam(0.003), loss="binary_crossentropy", metrics=metrics)
sw.distribute(model)

stopping = keras.callbacks.EarlyStopping("val_auc", patience=10, restore_best_weights=True)
model.fit(
    features[chosen],
    labels[chosen],
    batch_size=BATCH,
    epochs=50,
    validation_data=validation,
    callbacks=[stopping, keras.callbacks.CSVLogger(out / "history.csv")],
    verbose=2,
)
model.save(out / "model.keras")
if worker.is_chief:
    print("validation AUC", model.evaluate(*validation, verbose=0, return_dict=True)["auc"])
