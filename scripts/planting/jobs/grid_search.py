import multiprocessing
import time

STEPS = 200
# site definitions


def try_setting(alpha):
    time.sleep(0.08)
    return sum((alpha - n / 1000) ** 2 for n in range(20_000))


if __name__ == "__main__":
    # when publisher: pub = plotcast.Publisher("grid")
    # when publisher: pub.scalar("error", 1.0, 0)
    with multiprocessing.Pool(2) as pool:
        errors = pool.map(try_setting, range(STEPS))
    # when publisher: pub.scalar("error", min(errors), 1)
    print("best", errors.index(min(errors)))
