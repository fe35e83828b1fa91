"""Where uploads and artifacts are kept."""

from portal.settings.services import HOME

MEDIA_ROOT = HOME / "artifacts"
FILE_UPLOAD_HANDLERS = ["jobs.intake.receiving.LimitedUploadHandler"]
FILE_UPLOAD_TEMP_DIR = HOME / "tmp"
FILE_UPLOAD_PERMISSIONS = 0o600
FILE_UPLOAD_DIRECTORY_PERMISSIONS = 0o700
