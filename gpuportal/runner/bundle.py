"""Pack the runner into the zipapp that travels with each job. Runs on the portal, and is not itself packed."""

from __future__ import annotations

import functools
import importlib.util
import io
import marshal
import zipfile
from importlib import metadata
from pathlib import Path

PACKAGE = "_gpuportal_runner"
_UNCHECKED_HASH = (1).to_bytes(4, "little")  # the flags of PEP 552
_MAIN = f"from {PACKAGE}.main import main\n\nmain()\n"


@functools.lru_cache(maxsize=1)
def build() -> bytes:
    """Return the zipapp. The same sources give the same bytes."""
    buffer = io.BytesIO()
    # Stored, because a Python built without zlib cannot import from a compressed archive.
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_STORED) as archive:
        for name, content in sorted(_members().items()):
            member = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            member.external_attr = 0o644 << 16
            archive.writestr(member, content)
    return buffer.getvalue()


def _members() -> dict[str, bytes]:
    root = Path(__file__).parent
    members = {f"{PACKAGE}/{path.relative_to(root).as_posix()}": path.read_bytes() for path in root.rglob("*.py")}
    del members[f"{PACKAGE}/bundle.py"]
    members[f"{PACKAGE}/public.py"] = (root.parent / "__init__.py").read_bytes()
    members["__main__.py"] = _MAIN.encode()

    htchirp = {path.name: path for path in metadata.files("htchirp") or []}
    members[f"{PACKAGE}/htchirp.py"] = htchirp["htchirp.py"].read_binary()
    compiled = {f"{name}c": _bytecode(name, source) for name, source in members.items()}
    return {**members, **compiled, f"{PACKAGE}/htchirp.LICENSE": htchirp["LICENSE"].read_binary()}


def _bytecode(name: str, source: bytes) -> bytes:
    """Python caches nothing that it compiles from a zip. One of another version passes this over for the source."""
    # An absolute name, since the hook takes frames with relative ones for the script's.
    code = compile(source, f"/gpuportal-runner.pyz/{name}", "exec", dont_inherit=True, optimize=0)
    return importlib.util.MAGIC_NUMBER + _UNCHECKED_HASH + importlib.util.source_hash(source) + marshal.dumps(code)
