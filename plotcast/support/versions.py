"""The versions of the frameworks that this process has loaded."""

import contextlib
import sys

from plotcast.version import __version__

_FRAMEWORKS = (
    *("torch", "jax", "tensorflow", "keras", "lightning", "pytorch_lightning", "transformers"),
    *("accelerate", "deepspeed", "flax", "ray", "sklearn", "xgboost", "numpy"),
)


def loaded_versions() -> dict[str, str]:
    versions = {"plotcast": __version__}
    for name in _FRAMEWORKS:
        module = sys.modules.get(name)
        # Asking a module that is still being imported could start another import on this thread.
        if module and not getattr(getattr(module, "__spec__", None), "_initializing", False):
            with contextlib.suppress(Exception):
                versions[name] = str(module.__version__).encode(errors="replace").decode()[:100]
    return versions
