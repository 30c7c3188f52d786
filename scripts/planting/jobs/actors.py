"""Actor threads play episodes, while the main thread only waits for them."""

import random
import threading
import time

STEPS = 200
returns = []
# site definitions


def act(seed):
    rng = random.Random(seed)
    for _ in range(STEPS):
        time.sleep(0.04)
        returns.append(rng.random())


# when publisher: pub = plotcast.Publisher("actors")
# when publisher: pub.scalar("return", 0.0, 0)
actors = [threading.Thread(target=act, args=(seed,)) for seed in range(3)]
for actor in actors:
    actor.start()
for actor in actors:
    actor.join()
# when publisher: pub.scalar("return", sum(returns) / len(returns), 1)
print(len(returns), "episodes")
