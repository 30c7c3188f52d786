"""The data and the schedule of a small classifier. A sleep stands for the accelerator."""

import os
import time

import numpy as np

SECONDS = 80
DEVICE_SECONDS = 0.08
LOAD_SECONDS = 0.02
WORKERS = 0
EPOCH_STEPS = 100
LOG_EVERY = 1

FEATURES, CLASSES, BATCH = 16, 10, 64
RANK = int(os.environ.get("RANK", 0))
CENTRES = np.random.default_rng(0).normal(size=(CLASSES, FEATURES))


def total_steps():
    return int(SECONDS / (DEVICE_SECONDS + (0 if WORKERS else LOAD_SECONDS)))


def read(step):
    time.sleep(LOAD_SECONDS)


def load(step):
    read(step)
    rng = np.random.default_rng([RANK, step])
    labels = rng.integers(CLASSES, size=BATCH)
    features = CENTRES[labels] + 1.2 * rng.normal(size=(BATCH, FEATURES))
    features, labels = augment(features, labels, step, rng)
    return features.astype(np.float32), labels


def augment(features, labels, step, rng):
    return features, labels


def lr_scale(step):
    return 1.0


def on_device(step):
    time.sleep(DEVICE_SECONDS)


def before_training():
    pass


def after_step(step):
    pass
