"""Counts the masker's two errors, on the settings of real trainers, and measures its speed.

    PYTHONPATH=scripts .venv/bin/python -m benchmarks.masking [COMMIT]

With a commit, it counts the errors of that commit's masker too. It needs the frameworks that
`scripts/test --all` installs. The labels are model-labelled: every default of a trainer counts as
an ordinary setting, and the planted secrets are drawn from the names, forms and places below.
"""

import argparse
import importlib
import inspect
import json
import logging
import random
import string
import subprocess
import sys
import time
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

ROOT = Path(__file__).parents[2]
TRIALS = 3000
SIGNATURES = {
    "transformers": ["TrainingArguments", "Seq2SeqTrainingArguments"],
    "lightning.pytorch": ["Trainer"],
    "lightning.pytorch.callbacks": ["ModelCheckpoint", "EarlyStopping"],
    "lightning.pytorch.loggers": ["WandbLogger", "MLFlowLogger", "CometLogger"],
    "stable_baselines3": ["PPO", "A2C", "DQN", "SAC", "TD3", "DDPG"],
    "mmengine.runner": ["Runner", "LogProcessor"],
    "mmengine.hooks": ["CheckpointHook", "LoggerHook"],
    "ray.tune": ["RunConfig", "TuneConfig", "CheckpointConfig", "run"],
}
NAMES = str.split(
    "token hub_token push_to_hub_token hf_token use_auth_token api_key wandb_key OPENAI_API_KEY "
    "MLFLOW_TRACKING_TOKEN MLFLOW_TRACKING_PASSWORD DVC_STUDIO_TOKEN NEPTUNE_API_TOKEN "
    "aws_secret_access_key aws_session_token account_key sas_token sse_customer_key client_secret "
    "redis_password db_pass judge_key apiKey credentials"
)
LETTERS = string.ascii_letters + string.digits
FORMS: list[Callable[[random.Random], str]] = [
    lambda rng: "hf" + "_" + "".join(rng.choices(string.ascii_letters, k=34)),
    lambda rng: "sk" + "-" + "".join(rng.choices(LETTERS, k=48)),
    lambda rng: rng.randbytes(20).hex(),
    lambda rng: "".join(rng.choices(LETTERS + "+/", k=40)),
    lambda rng: "".join(rng.choices(LETTERS + "-_", k=43)),
    lambda rng: "".join(rng.choices(string.ascii_lowercase + string.digits, k=20)),
    lambda rng: str(uuid.UUID(bytes=rng.randbytes(16))),
]
Planted = tuple[dict[str, Any], str]
"""What is added to a trainer's config, and the text of an exception that comes after it."""
PLACES: dict[str, Callable[[str, str], Planted]] = {
    "under its name": lambda name, value: ({name: value}, ""),
    "also in another setting": lambda name, value: ({"note": f"as {value}", name: value}, ""),
    "also in an exception": lambda name, value: ({name: value}, f"401 for /u/{quote(value, '')}"),
    "in a list of arguments": lambda name, value: ({"arguments": [f"--{name}", value]}, ""),
    "in a failed command": lambda name, value: ({}, f"Command {['up', f'--{name}', value]} died"),
    "in a repr": lambda name, value: ({}, repr(argparse.Namespace(**{name: value}))),
    "in a header": lambda _, value: ({"header": f"Authorization: Token {value}"}, ""),
    "as a URL's password": lambda _, value: ({"db": f"mysql://me:{quote(value, '')}@db/x"}, ""),
    "in a signed URL": lambda _, value: ({}, f"https://h/k?X-Amz-Signature={quote(value, '')}"),
    "as a webhook": lambda _, value: ({"slack_webhook_url": f"https://h/{value}"}, ""),
}


def defaults_of(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    plain = (str, int, float, list, tuple, dict)
    return {item.name: item.default for item in parameters if isinstance(item.default, plain)}


def real_configs() -> Iterator[dict[str, Any]]:
    import transformers
    import wandb
    from transformers.models.auto.tokenization_auto import TOKENIZER_MAPPING_NAMES

    for module, names in SIGNATURES.items():
        yield from (defaults_of(getattr(importlib.import_module(module), name)) for name in names)
    yield json.loads(json.dumps(dict(wandb.Settings()), default=str))
    for kind in transformers.CONFIG_MAPPING:
        try:
            yield json.loads(transformers.CONFIG_MAPPING[kind]().to_json_string(use_diff=False))
        except Exception:  # noqa: BLE001 (some need arguments, or another package)
            continue
    for name in sorted(set(filter(None, TOKENIZER_MAPPING_NAMES.values()))):
        try:
            yield defaults_of(getattr(transformers, name).__init__)
        except (ImportError, AttributeError):
            continue


def masker_of(commit: str | None) -> Callable[[], types.ModuleType]:
    """Returns a function that gives a masker which has not seen any secret yet."""

    def code_of(name: str) -> types.CodeType:
        path = f"plotcast/inputs/{name}.py"
        source = (ROOT / path).read_bytes()
        if commit:
            source = subprocess.check_output(["git", "show", f"{commit}:{path}"], cwd=ROOT)
        return compile(source, path, "exec")

    codes = {name: code_of(name) for name in ("secrets", "configs")}

    def fresh() -> types.ModuleType:
        for name, code in codes.items():
            module = sys.modules[f"plotcast.inputs.{name}"] = types.ModuleType(name)
            exec(code, vars(module))
        return module

    return fresh


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, str(key))
    elif value is not None:
        yield name, value


def count_errors(commit: str | None, configs: list[dict[str, Any]]) -> None:
    fresh = masker_of(commit)
    settings = [leaf for config in configs for leaf in leaves(config)]
    masker = fresh()
    lost = [
        name
        for config in configs
        for name, value in leaves(masker.to_config(config))
        if "***" in str(value)
    ]
    print(f"\n{commit or 'The working tree'}")
    print(f"settings destroyed: {len(lost)} of {len(settings):,} in {len(configs)} configs")
    print(f"  {sorted(set(lost))}")
    rng, missed, harmed = random.Random(0), dict.fromkeys(PLACES, 0), 0
    for trial in range(TRIALS):
        place, config = list(PLACES)[trial % len(PLACES)], rng.choice(configs)
        secret = rng.choice(FORMS)(rng)
        added, error = PLACES[place](rng.choice(NAMES), secret)
        masker = fresh()
        alone, masked = masker.to_config(config), masker.to_config(config | {"planted": added})
        shown = json.dumps(masked.pop("planted")) + masker.masked_text(error)
        spellings = (secret, quote(secret, ""))
        missed[place] += any(text[:12] in shown or text[-12:] in shown for text in spellings)
        harmed += masked != alone
    print(f"secrets missed: {sum(missed.values())} of {TRIALS:,}\n  {missed}")
    print(f"configs in which a planted secret changed another setting: {harmed}")


def measure_source(commit: str | None) -> None:
    import transformers

    paths = sorted(Path(transformers.__file__).parent.glob("*.py"))
    texts, masker = [path.read_text() for path in paths], masker_of(commit)()
    started = time.process_time()
    masked = [masker.masked_text(text) for text in texts]
    seconds, megabytes = time.process_time() - started, sum(map(len, texts)) / 1e6
    lines = "\n".join(texts).splitlines()
    originals = set(lines)
    changed = [line for line in "\n".join(masked).splitlines() if line not in originals]
    print(f"lines of Transformers' source changed: {len(changed)} of {len(lines):,}")
    print(f"CPU time for its {megabytes:.1f} MB: {seconds / megabytes:.2f} s a megabyte")


if __name__ == "__main__":
    logging.disable()
    found = list(real_configs())
    for version in (*sys.argv[1:], None):
        count_errors(version, found)
        measure_source(version)
