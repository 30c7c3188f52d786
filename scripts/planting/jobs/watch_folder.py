"""Scores each new model that a training job leaves in a folder."""

import glob
import time

STEPS = 200
POLL_SECONDS = STEPS * 0.02
# site definitions

# when publisher: pub = plotcast.Publisher("evaluator")
polls = 0
while polls < 2:
    found = glob.glob("models/*.pt")
    print(f"{len(found)} models so far", flush=True)
    # when publisher: pub.scalar("accuracy", 0.5 + polls / 10, polls)
    time.sleep(POLL_SECONDS)
    polls += 1
