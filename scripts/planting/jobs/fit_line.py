import random
import time

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
# site definitions


def draw(n):
    # site sample: 0, n
    time.sleep(LOAD_SECONDS)
    x = random.gauss(0, 1)
    return x, 3 * x


# site start: 0
# when publisher: pub = plotcast.Publisher("line")
slope = 0.0
for n in range(STEPS):
    x, y = draw(n)
    loss = (slope * x - y) ** 2
    # site forward: 0, n
    time.sleep(DEVICE_SECONDS)
    slope -= 0.01 * (slope * x - y) * x
    # when publisher: pub.scalar("loss", loss, n)
    # site stepped: 0, n
print("slope", slope)
# when publisher: pub.close()
# site end: 0
