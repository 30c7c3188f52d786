"""Fuzzes each parser in a process of its own. An input that fails is saved, and the status is 1."""

import argparse
import logging
import os
import random
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import atheris

_OF_LOGS = ("table", "json", "events", "wandb", "mlflow")
NAMES = ("wire", "multicast", "requests", "recording", "facts", "checks", *_OF_LOGS)
# A log's target reads back what was converted. Watching that too would only slow it down.
_BESIDE_LOGS = [f"plotcast.{name}" for name in ("analysis", "recordings", "sources", "store")]
_CAPS = ["-rss_limit_mb=1024", "-malloc_limit_mb=256", "-timeout=5", "-max_len=32768"]


def fuzz(name: str, seconds: int, out: Path) -> None:
    with atheris.instrument_imports(
        include=["plotcast"], exclude=_BESIDE_LOGS if name in _OF_LOGS else []
    ):
        from fuzzing import cases, targets

    def mutate(case: bytes, most: int, seed: int) -> bytes:
        chance = random.Random(seed)
        by_structure = not target.is_text and chance.random() < 0.8
        return (cases.mutated(case, chance) if by_structure else atheris.Mutate(case, most))[:most]

    logging.disable()
    warnings.simplefilter("error")
    target = targets.TARGETS[name]
    for number, seed in enumerate(target.seeds()):
        Path(f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={seconds}", f"-artifact_prefix={out}/{name}-", "-verbosity=0"]
    atheris.Setup(
        [name, ".", *_CAPS, *flags, "-print_final_stats=1"], target.run, custom_mutator=mutate
    )
    atheris.Fuzz()


def main() -> int:
    parser = argparse.ArgumentParser("scripts/fuzz", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PARSER", help=f"of {', '.join(NAMES)}")
    parser.add_argument("--seconds", type=int, default=180, help="for each (default: 180)")
    parser.add_argument("--out", type=Path, default=Path("plotcast-out/fuzz"))
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.seconds < 1 or set(options.names) - set(NAMES):
        parser.error(f"give --seconds from 1, and any of {', '.join(NAMES)}")
    out = options.out.absolute()
    out.mkdir(parents=True, exist_ok=True)
    if options.inside:
        fuzz(options.names[0], options.seconds, out)
    failed = False
    for name in options.names or NAMES:
        print(f"fuzzing {name}", flush=True)
        with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as own:
            given = [name, "--inside", f"--seconds={options.seconds}", f"--out={out}"]
            # The readers would otherwise look at the user's live jobs, and recover dead ones.
            places = dict.fromkeys(("PLOTCAST_DIR", "PLOTCAST_SHM_DIR", "TMPDIR"), own)
            command = [sys.executable, "-m", "fuzzing", *given]
            failed |= bool(subprocess.call(command, cwd=corpus, env=os.environ | places))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
