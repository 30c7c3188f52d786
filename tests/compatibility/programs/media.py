"""Logs the kinds and fields that the first release lacks, between values that it knows."""

import numpy as np

import plotcast

with plotcast.Publisher("job", strict=True) as pub:
    for step in range(3):
        pixels = np.full((64, 64, 3), step, np.uint8)
        pub.scalar("loss", step, step)
        pub.video("video", np.random.default_rng(step).random((8, 64, 64, 3)), step)
        pub.audio("audio", np.linspace(0, 1, 500), step)
        pub.points("points", np.eye(5), step, labels=list("abcde"))
        pub.image("image", pixels, step, masks=pixels[..., 0], boxes=[[0, 0, 9, 9]])
        pub.table("table", [[step, pixels]], step)
        pub.text("text", f"**{step}**", step, markdown=True)
        assert pub.flush(30)
