"""The masker: what it hides, and what it must leave alone. All tokens here are made up."""

import argparse
import json
import random
import shlex
import string
import subprocess
import sys
import urllib.parse

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plotcast.inputs import secret_shapes, secrets
from plotcast.inputs.configs import to_config, to_summary, to_tags
from plotcast.inputs.secrets import masked_arguments, masked_data, masked_text, masked_value

LETTERS = string.ascii_letters + string.digits
COMMIT = "d0837fb1c42e15bdd7bd658dfda7742c8dc6b3df"


def drawn(length, letters=LETTERS, seed=0):
    return "".join(random.Random(seed).choices(letters, k=length))


T = drawn(32)


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """A test starts with no known secret, and can call this to be so again."""

    def reset():
        monkeypatch.setattr(secrets, "_known", secrets._Known())

    reset()
    return reset


SECRET = ["token", "hf_token", "api_key", "API-KEY", "wandbApiKey", "password", "db_password_2"]
SECRET += ["aws_secret_access_key", "client_secret", "authtoken", "Authorization", "openai_key"]
SECRET += ["slack_webhook_url", "webhook", "hub/token", "wandb.key", "auth", "credentials/pw"]
PLAIN = ["max_tokens", "tokenizer", "pad_token", "eos_token_id", "tokens", "sort_key", "monkey"]
PLAIN += ["num_passes", "author", "loss_per_token", "key_dim", "secret_name", "password_file"]


def test_secrets_are_masked_and_nothing_else():
    config = dict.fromkeys(SECRET + PLAIN, "hunter2") | {"use_auth_token": True}
    config["deep"] = [
        {"password": 1234},
        "postgres://me:hunter2@db/x",
        "https://h/?a=1&token=hunter2",
    ]
    config["object"] = argparse.ArgumentParser("x --token hunter2")
    found = to_config(config)
    assert [key for key in SECRET + PLAIN if found[key] == "***"] == SECRET
    assert found["deep"] == [
        {"password": "***"},
        "postgres://me:***@db/x",
        "https://h/?a=1&token=***",
    ]
    assert (found["use_auth_token"], "hunter2" in found["object"]) == (True, False)


@pytest.mark.parametrize("name", ["key", "vendor_key", "queue_token", "key_for_eval", "tokens"])
def test_a_doubtful_name_needs_a_value_that_looks_like_a_secret(name):
    assert [masked_value(name, value) for value in ("val/loss", T)] == ["val/loss", "***"]


ORDINARY = {
    "keypoint_model": "hrnet_w48_coco_256x192",
    "backbone_key": "hrnet_w48_coco_256x192",
    "drop_token": 0.1,
    "merge_token": 0.123456789012345,
    "token": 50256,
    "secret_dim": 128,
    "secret_loss_weight": 1.5,
    "revision": COMMIT,
    "cache_key": COMMIT,
    "run_key": "0b1f6c1e-8a54-4c0e-9d3b-5f2a7c9e1d44",
    "output_dir": f"/scratch/rlhf_{COMMIT}/hf_{COMMIT}",
    "weights_key": f"runs/{COMMIT}/model.safetensors",
    "model": "meta-llama/Llama-3.1-8B-Instruct",
    "name": "sk-learn-baseline-with-all-features-2024",
    "eot_token": "<|reserved_special_token_250|>",
    "word_delimiter_token": "|",
    "think_token": "think",
    "ssh_key": "~/.ssh/id_ed25519",
    "credentials": "/etc/gcp/service-account.json",
    "api_key": "${oc.env:OPENAI_API_KEY}",
    "api_key_env": "OPENAI_API_KEY",
    "hub_token": "<HUB_TOKEN>",
    "token_url": "https://login.example.org/oauth/token",
    "auth": {"method": "oauth", "retries": 3, "verify": True},
    "webhook": {"enabled": False, "events": ["start", "end"]},
    "repository": "git@github.com:lab/project.git",
    "prompt": "Answer with one token: yes or no. The secret: there is none.",
}


def test_ordinary_settings_are_kept_wherever_they_stand():
    assert to_config(ORDINARY) == ORDINARY
    flat = {name: value for name, value in ORDINARY.items() if not isinstance(value, dict)}
    assert to_summary(flat) == flat
    for words in (
        [word for name, value in flat.items() for word in (f"--{name}", str(value))],
        [f"{name}={value}" for name, value in flat.items()],
    ):
        assert masked_arguments(words) == words
        assert masked_text(str(words)) == str(words)
    for text in (repr(flat), json.dumps(flat), repr(argparse.Namespace(**flat))):
        assert masked_text(text) == text


@pytest.mark.parametrize(
    ("given", "masked"),
    [
        ("--token x --lr 1", "--token *** --lr 1"),
        ("--api-key=x --max_tokens=5", "--api-key=*** --max_tokens=5"),
        ("+db.password=x model.tokenizer=y", "+db.password=*** model.tokenizer=y"),
        ("--use-token --lr 1 s3://me:x@y", "--use-token --lr 1 s3://me:***@y"),
        ("s3://me:a/b@c@bucket/x", "s3://me:***@bucket/x"),
        ('--set {"token":"x"} http://host:80/a@b', '--set {"token":***} http://host:80/a@b'),
        (f"{T} --token {T}", "*** --token ***"),
    ],
)
def test_the_secrets_of_a_command(given, masked):
    assert masked_arguments(given.split()) == masked.split()


@pytest.mark.parametrize(
    "template",
    [
        "Command '['upload', '--token', '@T', '--lr', '1']' returned non-zero exit status 1.",
        "upload --api-key @T --lr 1",
        "Authorization: Token @T",
        "curl -H 'authorization: Basic @T' host",
        "[(b'Authorization', b'Bearer @T')]",
        "Illegal header value b'Bearer @T'",
        "X-Api-Key: @T\nAccept: all",
        "Cookie: @T",
        "curl -u me:@T host",
        "HF_TOKEN=@T python train.py",
        "db:\n  password: @T\n  port: 5432",
        "the API token @T is not valid",
        "api_key             : @T",
        "api_key .............. @T",
        "| api_key | @T |",
        "api_keys: ['@T']",
        'os.getenv("HF_TOKEN", "@T")',
        "https://@T@github.com/lab/project",
        "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=@T&x-id=GetObject",
        "https://storage.googleapis.com/b/k?X-Goog-Signature=@T",
        "https://a.blob.core.windows.net/c?sv=2024-05-04&sig=@T",
        "https://hooks.slack.com/services/@T",
        "https://discord.com/api/webhooks/123456789/@T",
        "https://corp.webhook.office.com/webhookb2/@T",
    ],
)
def test_a_text_gives_its_secret_away(template):
    assert masked_text(template.replace("@T", T, 1)) == template.replace("@T", "***", 1)


@pytest.mark.parametrize(
    "text",
    [
        'os.environ["HF_TOKEN"] = "{}"',
        'api_key: str = "{}"',
        '{{\\"token\\": \\"{}\\"}}',
        "{{'Authorization': 'Token {}'}}",
        "password='{}",
    ],
)
def test_a_quoted_value_is_masked(text):
    assert "hunter2" not in masked_text(text.format("hunter2"))


@pytest.mark.parametrize(
    "token",
    [
        "hf" + "_" + drawn(34, string.ascii_letters),
        "ghp" + "_" + drawn(36),
        "github" + "_pat_" + drawn(82),
        "sk" + "-proj-" + drawn(100, LETTERS + "-_"),
        "xoxb" + "-1234567890-" + drawn(24),
        "AK" + "IA" + drawn(16, string.ascii_uppercase),
        "AI" + "za" + drawn(35),
        ".".join(["ey" + "J" + drawn(20), "ey" + "J" + drawn(60), drawn(43)]),
    ],
    ids=lambda token: token[:3],
)
def test_a_well_known_token_needs_no_name(token, forget):
    for before in ("", "refused: ", "a\\n", "a%20"):
        forget()
        assert masked_data(f"{before}{token} end") == f"{before}*** end"


@pytest.mark.parametrize("password", ["123456", "swordfish"])
def test_a_plain_password_is_masked_under_the_bare_word_pass(password):
    assert masked_text(f"pass: {password}") == "pass: ***"


def test_a_private_key_is_masked():
    begin, end = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
    assert masked_text(f"{begin}\n{drawn(64)}\n{drawn(64, seed=1)}\n{end}") == f"{begin}***{end}"


@pytest.mark.parametrize(
    "text",
    [
        'token = os.environ["HF_TOKEN"]',
        "login(token=args.hf_token, password=password, api_key=key)",
        "def connect(password: str, token: str | None = None):",
        "if token == other: secret = make_secret(16)",
        'headers = {"Authorization": f"Bearer {token}"}',
        "SyntaxError: unexpected token: comma",
        "Wrong password: try again",
        f"token=None revision='{COMMIT}'",
        "forward pass: 0.0123 s, backward pass: 0.0456 s, time per token: 12.5ms",
        "{'pass': 41, 'fail': 9}",
        "Pass `token=True` to log in.",
        "step 5: loss/token=2.31 tokens=4096 ms_per_token: 12.5",
        "KeyError: 'encoder.layers.11.self_attn.key.weight'",
        "usage: train.py [--token TOKEN] [--api-key API_KEY]",
    ],
)
def test_code_and_prose_are_kept(text):
    assert masked_text(text) == text


def test_a_secret_from_anywhere_is_masked_everywhere(monkeypatch):
    values = [drawn(20, seed=seed) for seed in range(6)]
    said = " ".join(values)
    assert masked_text(said) == said
    monkeypatch.setenv("SERVICE_TOKEN", values[0])
    monkeypatch.setenv("DATABASE_URL", f"postgres://me:{values[1]}@db/x")
    monkeypatch.setattr(sys, "argv", ["a.py", "--token", values[2], f"db.password={values[3]}"])
    to_summary({"hf_token": values[4]})
    config = to_config({"first": said, values[0]: 1, "h": {"Authorization": f"Token {values[5]}"}})
    masks = " ".join(["***"] * 6)
    assert config == {"first": masks, "***": 1, "h": {"Authorization": "***"}}
    assert (masked_text(said), masked_data(said), to_tags([said])) == (masks, masks, (masks,))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps the first environment")
def test_a_variable_that_the_job_has_removed_is_still_known(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", T)
    code = "import os; from plotcast.inputs.secrets import masked_text; "
    code += "print(masked_text(os.environ.pop('SERVICE_TOKEN')))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "***\n"


@given(st.text(string.punctuation.replace("*", "") + " é\n\t", max_size=6))
def test_a_known_secret_is_masked_however_it_is_written(middle):
    secrets._known = secrets._Known()  # the fixture runs only once for all examples
    secret = f"Left7{middle}9Right"
    masked_value("password", secret)
    quoting = (urllib.parse.quote, urllib.parse.quote_plus, shlex.quote)
    for write in (str, repr, json.dumps, lambda text: repr(repr(text)), *quoting):
        masked = masked_text("got " + write(f'"a" {secret}'))
        assert "Left7" not in masked
        assert "9Right" not in masked


@pytest.mark.parametrize("value", ["1", "test", "adam", "postgres", "Training", "20240115", "gpt2"])
def test_a_short_or_common_secret_wrecks_no_other_text(monkeypatch, value):
    monkeypatch.setenv("DB_PASSWORD", value)
    config = to_config({"password": value, "other": value, "path": f"/data/{value}/a"})
    assert config == {"password": "***", "other": value, "path": f"/data/{value}/a"}


def test_the_working_directory_and_the_name_beside_a_password_are_no_secrets(monkeypatch):
    monkeypatch.setenv("PWD", f"/tmp/{T}")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/home/ada.lovelace/key.json")
    to_config({"auth": ("ada.lovelace", drawn(20, seed=1))})
    text = f"/home/ada.lovelace/key.json /tmp/{T}"
    assert masked_text(text) == text


def test_a_text_is_masked_before_it_is_cut():
    config = to_config({"error": ValueError("x " * 495 + T), "token": T})
    assert config["error"] == "x " * 495 + "***"
    assert to_config({"error": ValueError("x " * 600)})["error"] == "x " * 500


def test_what_was_hidden_tells_two_configs_apart():
    def hidden(**config):
        to_config(config, originals := [])
        return originals

    assert hidden(lr=1, token="a", db={"url": "s3://me:b@c"}) == ["s3://me:b@c", "a"]
    assert hidden(db={"url": "s3://me:b@c"}, token="a", lr=2) == ["s3://me:b@c", "a"]
    assert hidden(password=12, words=["--token", "c"]) == ["12", "c"]


def test_the_secrets_of_a_long_output_leave_room_for_those_of_a_config():
    masked_text("\n".join(f"https://h/k?sig={drawn(40, seed=seed)}" for seed in range(1, 2000)))
    assert secrets.known_count() == secrets._MOST_FROM_TEXT
    to_config({"token": T})
    assert masked_text(T) == "***"


REPEATED = ["token", "token=", "token='", 'key=\\"', "--token ", "://a:", "://a:@", "a@", " ", "a"]
REPEATED += [
    "token=[",
    "Bearer ",
    "authorization:",
    "cookie: a",
    "curl -u ",
    *secret_shapes._TOKENS,
]


@pytest.mark.slow
@pytest.mark.parametrize("piece", REPEATED)
def test_a_megabyte_that_nearly_matches_everywhere_is_got_through(piece):
    """In quadratic time, each of these would run into the suite's time limit."""
    text = "@ token " + piece * (2**20 // len(piece)) + f"\n--password {T}"
    assert masked_text(text).endswith("\n--password ***")
