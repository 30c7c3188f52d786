"""Collects answers from a model server, and reports their mean reward at the end."""

import asyncio
import random
import statistics

STEPS = 200
# site definitions


async def complete(prompt):
    await asyncio.sleep(0.2)
    return random.random()


async def main():
    # when publisher: pub = plotcast.Publisher("rollouts")
    # when publisher: pub.scalar("reward", 0.0, 0)
    rewards = [await complete(f"question {n}") for n in range(STEPS // 5)]
    # when publisher: pub.scalar("reward", statistics.mean(rewards), 1)
    print("mean reward", statistics.mean(rewards))


asyncio.run(main())
