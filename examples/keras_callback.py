"""plotcast run -- python examples/keras_callback.py"""

import keras
import numpy as np

from plotcast.integrations.keras import PlotcastCallback

x = np.random.default_rng(0).normal(size=(640, 8))
y = (x[:, :4].sum(axis=1) > 0).astype("float32")

model = keras.Sequential([keras.Input((8,)), keras.layers.Dense(1, activation="sigmoid")])
model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
model.fit(x, y, epochs=5, validation_split=0.2, callbacks=[PlotcastCallback("classifier")])
