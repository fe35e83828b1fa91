"""How much a user or a job may bring, and how often."""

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
MAX_METRIC_POINTS = int(number("MAX_METRIC_POINTS", 5000000))

MAX_REQUESTS = int(number("MAX_REQUESTS", 1500))
MAX_STRANGER_REQUESTS = int(number("MAX_STRANGER_REQUESTS", 300))
REQUEST_WINDOW_SECONDS = number("REQUEST_WINDOW_SECONDS", 10)
SIGN_IN_TRIES = int(number("SIGN_IN_TRIES", 10))
SIGN_IN_TRIES_PER_NAME = int(number("SIGN_IN_TRIES_PER_NAME", 50))
SIGN_IN_TRIES_PER_ADDRESS = int(number("SIGN_IN_TRIES_PER_ADDRESS", 100))
SIGN_IN_WINDOW_SECONDS = number("SIGN_IN_WINDOW_SECONDS", 900)

# The handler counts files too, and keeps the rest of the form. Far past the limit, Django stops reading.
DATA_UPLOAD_MAX_NUMBER_FILES = 1000 + MAX_UPLOAD_FILES
DATA_UPLOAD_MAX_NUMBER_FIELDS = 1000 + MAX_UPLOAD_FILES
