import os
from pathlib import Path

import pytest

import plotcast
from plotcast.importers.metric_logs.converter import MetricConverter
from tests.cli.running import invoke
from tests.support import python, succeed


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PLOTCAST_CACHE_DIR", str(tmp_path / "cache"))
    Path("a.csv").write_text("step,x\n1,2\n")
    return tmp_path / "cache" / "imports"


@pytest.fixture
def conversions(monkeypatch):
    jobs, read = [], MetricConverter.read
    monkeypatch.setattr(MetricConverter, "read", lambda c, job: (jobs.append(job), read(c, job)))
    return jobs


def value(path="a.csv", **options):
    return plotcast.load(path, **options).latest("x").value


def test_the_content_and_the_name_decide_and_the_time_does_not(conversions):
    before = os.stat("a.csv")
    assert (value(), value(), len(conversions)) == (2, 2, 1)
    os.utime("a.csv", (0, 0))
    assert (value(), len(conversions)) == (2, 1)
    Path("a.csv").write_text("step,x\n1,3\n")
    os.utime("a.csv", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (value(), len(conversions)) == (3, 2)
    os.rename("a.csv", "b.csv")
    assert plotcast.load("b.csv", "./b.csv").runs() == ["b"]


@pytest.mark.parametrize("pattern", ["*.plotcast", "manifest.json"])
@pytest.mark.parametrize("damage", [lambda b: b[:-9], lambda b: b[:30] + b"?" + b[31:], None])
def test_a_damaged_entry_is_a_miss(cache, conversions, caplog, pattern, damage):
    value()
    (file,) = cache.glob(f"*/{pattern}")
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    assert (value(), value(), len(conversions), caplog.text) == (2, 2, 2, "")


def test_refresh_purges_it_and_nothing_else(cache, conversions):
    value()
    (cache / "mine").mkdir()
    assert (value(refresh=True), len(conversions)) == (2, 2)
    Path("b.csv").write_text("step,x\n1,5\n")
    invoke("export", "b.csv", "--refresh", "--out", "b.json")
    assert sorted(file.name[0] for file in cache.glob("*/*.plotcast")) == ["b"]
    assert (cache / "mine").exists()


@pytest.mark.slow
def test_the_least_recently_used_go_past_the_cap(cache, monkeypatch):
    def use(*names):
        succeed(python(f"[plotcast.load(name + '.csv').series('x') for name in {names}]"))
        return sorted(file.name[0] for file in cache.glob("*/*.plotcast"))

    for name in "abc":
        Path(f"{name}.csv").write_text("step,x\n1,2\n")
    use("a", "b", "a")
    size = sum(file.stat().st_size for file in cache.glob("*/*"))
    monkeypatch.setenv("PLOTCAST_CACHE_BYTES", str(size + 100))
    assert use("c") == ["a", "c"]
    monkeypatch.setenv("PLOTCAST_CACHE_BYTES", "1")
    assert use("a", "b", "c") == []


def test_it_works_without_a_place_to_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("PLOTCAST_CACHE_DIR", "a.csv/cache")
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    result = succeed(python("print(plotcast.load('a.csv').latest('x').value)"))
    assert (result.stdout, "set PLOTCAST_CACHE_DIR" in result.stderr) == ("2.0\n", True)
    assert not list((tmp_path / "temporary").iterdir())
