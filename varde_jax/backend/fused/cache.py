"""Machine code on disk, beside XLA's, where JAX has a folder for compiled programs."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import jax

from varde_jax.core.files import replacing

_MOST_FILES = 2048


def remembered(description: str, compile: Callable[[], bytes]) -> bytes:
    """What `compile` gives, which `description` decides. A cache that cannot be used only costs time."""
    folder = jax.config.values["jax_compilation_cache_dir"]
    if not folder or "://" in folder or not jax.config.values["jax_enable_compilation_cache"]:
        return compile()
    path = Path(folder, "kernels", hashlib.sha256(description.encode()).hexdigest())
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    code = compile()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        for old in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[_MOST_FILES:]:
            old.unlink()
        with replacing(path) as file:
            file.write(hashlib.sha256(code).digest() + code)
    return code
