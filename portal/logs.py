import logging
import re


class WithoutLinks(logging.Formatter):
    """A sign-in link that met an error has not been used up."""

    def format(self, record: logging.LogRecord) -> str:
        return re.sub(r"/sign-in/\w+", "/sign-in/...", super().format(record))
