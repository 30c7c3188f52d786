"""The user's key: one secret in a file, from which every other key is derived."""

import os
import re

import msgspec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from plotcast.errors import PlotcastError
from plotcast.support import environment, locks, notices
from plotcast.support.paths import absolute_path

KEY_REMEDY = "compare the fingerprints that `plotcast doctor` shows, and copy the key file over"

_SECRET_BYTES = 32
_SECRET = re.compile(r"[0-9a-fA-F]{64}")
_COMMENT = "# A plotcast key. Whoever has it can see your plots and publish to your viewers.\n"


class MissingKeyError(PlotcastError):
    pass


class Key(msgspec.Struct, frozen=True):
    secret: bytes
    source: str
    exposed: bool = False
    """Whether other users may read the key's file."""

    def derive(self, purpose: str, salt: bytes | None = None) -> bytes:
        return HKDF(SHA256(), 32, salt, f"plotcast 1 {purpose}".encode()).derive(self.secret)

    @property
    def fingerprint(self) -> str:
        """Returns a short digest that is safe to show, for comparing the keys of two hosts."""
        return self.derive("fingerprint")[:4].hex()

    def __repr__(self) -> str:
        return f"key {self.fingerprint} ({self.source})"


def key_path(setting: str | None) -> str:
    default = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "plotcast", "key")
    return absolute_path(setting or environment.text("key") or default, "PLOTCAST_KEY")


def is_secret(setting: str) -> bool:
    return _SECRET.fullmatch(setting.strip()) is not None


def load_key(setting: str | None, *, create: bool) -> Key:
    """Reads the key. `setting` is a path, the key's own 64 digits, or None for the default."""
    setting = setting or environment.text("key")
    if setting is not None and is_secret(setting):
        return Key(bytes.fromhex(setting), "given directly")
    path = key_path(setting)
    if create and not os.path.exists(path) and write_key(path, replace=False):
        notices.inform(f"made the key {path}; viewers on other hosts need the same one")
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.partition("#")[0].strip() for line in file.read(4096).splitlines()]
            mode = os.fstat(file.fileno()).st_mode
    except FileNotFoundError:
        raise MissingKeyError(
            f"there is no key at {path}; copy it from the publisher's host, or set PLOTCAST_KEY"
        ) from None
    except OSError as error:
        raise PlotcastError(
            f"cannot read the key {path} ({error.strerror}); fix that, or set PLOTCAST_KEY"
        ) from None
    digits = "".join(lines)
    if not _SECRET.fullmatch(digits):
        raise PlotcastError(
            f"{path} is not a plotcast key, which is 64 hex digits in UTF-8 text; "
            "copy it again, or make a new one with `plotcast keygen --force`"
        )
    if mode & 0o077:
        notices.warn(f"other users may read the key {path}; run `chmod 600` on it")
    return Key(bytes.fromhex(digits), path, exposed=bool(mode & 0o077))


def write_key(path: str, *, replace: bool) -> bool:
    """Makes a new key file. Returns False if there is one already and `replace` is off.

    Of several processes that race to make it, exactly one succeeds.
    """
    draft = f"{path}.{os.urandom(8).hex()}.new"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(f"{_COMMENT}{os.urandom(_SECRET_BYTES).hex()}\n")
            file.flush()
            os.fsync(file.fileno())
        try:
            # A link appears whole and fails if the name is taken, also on NFS.
            (os.replace if replace else os.link)(draft, path)
        except FileExistsError:
            return False
    except OSError as error:
        raise PlotcastError(
            f"cannot write the key {path} ({error.strerror}); set PLOTCAST_KEY to another path"
        ) from None
    finally:
        locks.remove(draft)
    return True
