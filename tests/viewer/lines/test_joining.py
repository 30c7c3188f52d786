import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from plotcast.viewer.lines.joining import Join

STEPS = st.lists(st.integers(0, 30), min_size=1, max_size=20)


def joined(steps, x_steps, x_values):
    (join := Join()).follow(steps, x_steps, x_values)
    return join.array.rows.tolist(), join.held


@given(STEPS, STEPS)
def test_each_point_gets_the_interpolated_value_in_any_order(steps, x_steps):
    steps, x_steps = np.array(steps), np.array(list(dict.fromkeys(x_steps)))
    values, order = x_steps**2.0, x_steps.argsort()
    x, held = joined(steps, x_steps, values)
    np.testing.assert_allclose(x, np.interp(steps, x_steps[order], values[order]))
    assert held == ((steps < x_steps.min()) | (steps > x_steps.max())).sum()


@given(STEPS, STEPS, st.booleans(), st.integers(0, 1000))
def test_growing_in_any_portions_gives_what_joining_at_once_does(steps, x_steps, ascend, seed):
    rng, join = np.random.default_rng(seed), Join()
    steps, x_steps = (np.sort(each) if ascend else np.array(each) for each in (steps, x_steps))
    values = np.where(rng.random(len(x_steps)) < 0.2, np.nan, rng.random(len(x_steps)))
    values[0] = 1
    ends = (np.sort(rng.integers(1, len(each) + 1, 6)) for each in (steps, x_steps))
    for end, x_end in zip(*ends, strict=True):
        parts = (steps[:end], x_steps[:x_end], values[:x_end])
        join.follow(*parts)
        assert (join.array.rows.tolist(), join.held) == joined(*parts)
