import threading

import pytest


class Holder:
    def __init__(self, **attributes):
        self.__dict__.update(attributes)

    def draw(self, ax):
        ax.plot(self.ys)


def test_a_plot_is_pickled_inside_the_call(pub, board):
    plot = Holder(ys=[1, 2])
    pub.plot("p", plot, step=3)
    plot.ys.append(3)
    assert board().latest("p").load().ys == [1, 2]


def closure_over_a_lock():
    guard = threading.Lock()
    return lambda ax: guard


@pytest.mark.parametrize(
    ("plot", "cause"),
    [
        (Holder(ys=[1], lock=threading.Lock()), "Holder.lock cannot be pickled"),
        (Holder(inner=Holder(all={"a": [1, threading.Lock()]})), "Holder.inner.all['a'][1] cannot"),
        (closure_over_a_lock(), "variable guard cannot be pickled"),
        (42, "no draw(ax) method"),
    ],
)
def test_an_unusable_plot_is_rejected_naming_the_culprit(pub, board, caplog, plot, cause):
    pub.plot("p", plot)
    assert board().names() == []
    assert cause in caplog.text
