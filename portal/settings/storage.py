"""Where uploads and artifacts are kept."""

import importlib.util
import re
from pathlib import Path

from portal.settings.services import HOME
from portal.settings.variables import text

MEDIA_ROOT = HOME / "artifacts"
FILE_UPLOAD_HANDLERS = ["jobs.intake.receiving.LimitedUploadHandler"]
FILE_UPLOAD_TEMP_DIR = HOME / "tmp"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700

_NEEDED = ("URL", "BUCKET", "ACCESS_KEY", "SECRET_KEY")
_FORMS = {
    "URL": (r"https?://[^\s/@?#]+/?", "the server's address alone, such as https://s3.example.edu"),
    "BUCKET": (r"[\w.-]{3,255}", "a bucket's name alone"),
    "REGION": (r"([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*)?", "a region's name, such as us-east-1"),
    "PREFIX": (r"(\w[\w.-]*(/|$))*", "a relative path of letters, digits and _.-"),
}


def _bucket() -> dict[str, str]:
    """Empty, if artifacts go to the folder. Nothing has a default that would lead to another host."""
    given = {name: text(f"S3_{name}") for name in (*_NEEDED, "REGION", "PREFIX", "CA_FILE")}
    if not any(given.values()):
        return {}
    if missing := [f"GPUPORTAL_S3_{name}" for name in _NEEDED if not given[name]]:
        raise SystemExit(
            f"S3 storage also needs {', '.join(missing)}. To keep artifacts in a folder, unset all of GPUPORTAL_S3_*."
        )
    for name, (form, meaning) in _FORMS.items():
        if not re.fullmatch(form, given[name], re.ASCII):
            raise SystemExit(f"GPUPORTAL_S3_{name} must be {meaning}.")
    if given["CA_FILE"] and not Path(given["CA_FILE"]).is_file():
        raise SystemExit(f"GPUPORTAL_S3_CA_FILE names {given['CA_FILE']}, which is not a file.")
    if not all(map(importlib.util.find_spec, ("boto3", "storages"))):
        raise SystemExit("S3 storage needs the extra “s3”. In the portal's checkout, run: pip install '.[s3]'")
    return given


S3 = _bucket()
