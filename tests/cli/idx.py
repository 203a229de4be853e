"""Small data sets in the IDX format."""

import struct

import numpy as np

TYPES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def encode(array, kind="u1"):
    header = struct.pack(f">2xBB{array.ndim}I", TYPES[kind], array.ndim, *array.shape)
    return header + array.astype(f">{kind}").tobytes()


def samples(count, seed):
    """Noisy 6 by 6 images with one bright row, whose number is the label."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 4, count)
    images = random.integers(0, 160, (count, 6, 6))
    images[np.arange(count), labels] += 90
    return images, labels


def write_folder(folder):
    folder.mkdir(exist_ok=True)
    for split, count in [("train", 1000), ("t10k", 301)]:
        images, labels = samples(count, seed=count)
        (folder / f"{split}-images-idx3-ubyte").write_bytes(encode(images))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(encode(labels))
    return folder
