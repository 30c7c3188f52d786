"""Learns to walk along a corridor. It first fills its buffer, and its loss grows at first."""

import time

import numpy as np
import recipe

import plotcast

LENGTH, LEARNING_STARTS = 12, recipe.total_steps() // 3
rng = np.random.default_rng(0)
pub = plotcast.Publisher("corridor")
q = np.zeros((LENGTH, 2))
target, replay, state, earned = q.copy(), [], 0, 0.0
for step in range(recipe.total_steps() + LEARNING_STARTS):
    explores = step < LEARNING_STARTS or rng.random() < 0.3
    action = int(rng.integers(2) if explores else q[state].argmax())
    following = int(np.clip(state + (2 * action - 1) * (1 if rng.random() < 0.9 else -1), 0, 11))
    reward = 0.01 * rng.normal() + 100.0 * (following == LENGTH - 1)
    replay.append((state, action, reward, following))
    state, earned = following % (LENGTH - 1), earned + reward
    time.sleep(recipe.LOAD_SECONDS + recipe.DEVICE_SECONDS / 2)
    pub.scalar("reward", reward, step)
    if step >= LEARNING_STARTS:
        s, a, r, n = np.array([replay[i] for i in rng.integers(len(replay), size=64)]).T
        s, a, n = s.astype(int), a.astype(int), n.astype(int)
        error = r + 0.99 * target[n].max(axis=1) - q[s, a]
        np.add.at(q, (s, a), 0.02 * recipe.lr_scale(step) * error)
        target = q.copy() if step % 20 == 0 else target
        time.sleep(recipe.DEVICE_SECONDS / 2)
        pub.scalar("loss", (error**2).mean(), step)
