"""The schedulers' own checks, as field validators, so that staff hear of a bad value when they enter it."""

import re
from collections.abc import Callable
from typing import Any

from django.core.exceptions import ValidationError

from gpuportal.schedulers import flags, hostkeys


def _validate(check: Callable[[Any], object], value: object) -> None:
    try:
        check(value)
    except ValueError as error:
        raise ValidationError(str(error)) from None


def pool_flags(value: object) -> None:
    if not isinstance(value, dict):
        raise ValidationError('Write the flags as a JSON object, such as {"+WantGPULab": true}.')
    _validate(flags.check_flags, value)


def conflicts(value: object) -> None:
    if not isinstance(value, dict) or not all(isinstance(why, str) for why in value.values()):
        raise ValidationError('Write each attribute with its reason, such as {"HasCHTCStaging": "It is not there."}.')


def flag_name(value: str) -> None:
    _validate(flags.check_flags, {value: True})


def partition(value: str) -> None:
    _validate(flags.check_partition, value)


def folder(value: str) -> None:
    _validate(flags.check_folder, value)


def one_line(value: str) -> None:
    if not value.isprintable():
        raise ValidationError("Write this on one line.")


def host(value: str) -> None:
    if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f.]*(:[0-9A-Fa-f.]*){2,7}(%\w+)?", value):
        raise ValidationError("Give only the host's name or address, with no user name, port or ssh://.")


def host_key(value: str) -> None:
    _validate(hostkeys.parse_host_key, value)
