"""How much a user or a job may bring."""

from portal.settings.variables import megabytes, number

MAX_SCRIPT_BYTES = megabytes("MAX_SCRIPT_MB", 10)
MAX_UPLOAD_BYTES = megabytes("MAX_UPLOAD_MB", 512)
MAX_PROJECT_FILES = int(number("MAX_PROJECT_FILES", 2000))
MAX_UPLOAD_FILES = int(number("MAX_UPLOAD_FILES", 200))
MAX_DATASET_BYTES = megabytes("MAX_DATASET_MB", 51200)
MAX_DATASET_FILES = int(number("MAX_DATASET_FILES", 500000))
MAX_LOG_BYTES = megabytes("MAX_LOG_MB", 2048)
MAX_ARTIFACT_BYTES = megabytes("MAX_ARTIFACT_MB", 102400)
MAX_IDLE_STARTS = int(number("MAX_IDLE_STARTS", 5))
MAX_METRICS = int(number("MAX_METRICS", 100))

DATA_UPLOAD_MAX_NUMBER_FILES = None  # the handler counts them, and keeps the rest of the form
DATA_UPLOAD_MAX_NUMBER_FIELDS = 1000 + MAX_UPLOAD_FILES
