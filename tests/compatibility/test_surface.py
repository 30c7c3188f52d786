"""A program that follows the docs of a release keeps working, and its pickles still load."""

import pickle
import re

import pytest

import plotcast
from tests.compatibility.conftest import RELEASES, TODAY
from tests.support import succeed

NEW_DEFAULTS = {"Limits(plots)": "500000"}
"""The defaults that were changed on purpose. Each has its upgrade step in CHANGELOG.md."""


def breaks(released, today):
    """Returns the names that are gone or have changed, and new parameters that must be given."""
    changed = {name for name, was in released.items() if today.get(name) not in (was, relaxed(was))}
    demanded = {
        name
        for name in today.keys() - released.keys()
        if today[name].get("default") == "required" and owner_of(name) in released
    }
    return sorted(name for name in changed | demanded if is_documented(name, released))


def is_documented(name, released):
    """Users do not make a Board or use a private class. And where a method of the SummaryWriter
    took `*args`, its docs promised only the parameters that PyTorch's has.
    """
    owner = owner_of(name)
    took_anything = owner.startswith("SummaryWriter.") and f"{owner}(args)" in released
    return not (took_anything or owner == "Board" or re.search(r"\._[A-Z]", name))


def relaxed(option):
    """A command's argument may become optional."""
    return option | {"default": "optional"} if "is_flag" in option else option


def owner_of(name):
    return name.partition("(")[0] if "(" in name else name.rpartition(" ")[0]


@pytest.mark.parametrize("release", RELEASES[-1:], indirect=True)
def test_every_documented_name_parameter_flag_and_variable_is_still_there(release):
    """The last release passed this test itself, so it has all that the earlier ones had."""
    released = release.answer("surface")
    samples = {"Publisher.image(layout)", "Limits(plots)", "SummaryWriter.add_scalar(walltime)"}
    samples |= {"keras.PlotcastCallback.__init__(every)", "plotcast view --speed", "PLOTCAST_RUN"}
    assert samples <= released.keys()
    for name, default in NEW_DEFAULTS.items():
        released = released | {name: released[name] | {"default": default}}
    assert breaks(released, TODAY.answer("surface")) == []


OPTIONAL, REQUIRED = {"place": 0, "default": "None"}, {"place": 1, "default": "required"}


@pytest.mark.parametrize(
    ("today", "found"),
    [
        ({"f": {}, "f(a)": OPTIONAL, "f(b)": OPTIONAL, "g": {}, "g(a)": REQUIRED}, []),
        ({"f": {}}, ["f(a)"]),
        ({"f": {}, "f(a)": OPTIONAL | {"place": 1}}, ["f(a)"]),
        ({"f": {}, "f(a)": OPTIONAL | {"default": "0"}}, ["f(a)"]),
        ({"f": {}, "f(a)": OPTIONAL, "f(b)": REQUIRED}, ["f(b)"]),
    ],
)
def test_the_comparison_allows_additions_alone(today, found):
    assert breaks({"f": {}, "f(a)": OPTIONAL}, today) == found


def test_only_the_summary_writers_catch_all_parameters_may_become_real_ones():
    released = {"SummaryWriter.f": {}, "SummaryWriter.f(args)": OPTIONAL}
    assert breaks(released, {"SummaryWriter.f": {}, "SummaryWriter.f(tag)": REQUIRED}) == []
    assert breaks(released, {}) == ["SummaryWriter.f"]
    assert breaks({"f": {}, "f(args)": OPTIONAL}, {"f": {}}) == ["f(args)"]


@pytest.mark.parametrize("release", ["d0837fb"], indirect=True)
def test_a_publisher_that_was_pickled_in_the_middle_of_its_run_logs_into_it(release, tmp_path):
    code = """if True:
        import pickle, plotcast
        with plotcast.Publisher("job", record="r", config={"lr": 0.1}, tags=["a"]) as pub:
            pub.scalar("x", 6, 0)
            open("pickled", "wb").write(pickle.dumps(pub))
    """
    succeed([*release.python, "-c", code])
    with pickle.loads((tmp_path / "pickled").read_bytes()) as pub:
        pub.scalar("y", 7, 1)
    (found,) = plotcast.runs("r")
    assert (found.config, list(found.tags), found.summary) == ({"lr": 0.1}, ["a"], {"x": 6, "y": 7})
