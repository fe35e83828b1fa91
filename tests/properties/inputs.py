"""Awkward text, damaged copies of real samples, and what a row can hold."""

import dataclasses
import enum
import itertools
import math
import re
from collections.abc import Mapping

from hypothesis import settings
from hypothesis import strategies as st

SIGNS = (
    *" \t\n\r'\"\\`$#%&|;<>(){}[]*?!~=,:@+-./^",
    *("\r\n", "\\\n", "$(x)", "${x}", "$$", "''", '""', "..", "--", "%22", "=?utf-8?q?x?=", "\x1b[2J", "\x7f", "\x85"),
    *("\xa0", "\u2028", "\u202e", "\ufeff", "é", "e\u0301", "İ", "²", "٣", "字", "😀", "a", "b", "0", "1"),
)
NUMBERS = ("0", "-1", "1e999", "1e-999", "nan", "inf", str(2**31), str(2**63), "9" * 400, "9" * 5000, "²", "٣", "")
_BOUNDARY = re.compile(r"(\d+|[A-Za-z_]+|.)", re.DOTALL)


def fewer(times):
    """Settings for a property whose examples are that many times dearer."""
    return settings(max_examples=max(2, settings.default.max_examples // times))


def joined(pieces, most=10):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)


# No argument, file name or PostgreSQL text can hold a NUL, so each way in refuses or replaces it.
texts = joined(SIGNS) | st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=12)
any_texts = texts | joined([*SIGNS, *["\0", "\ud800", "\udcff"] * 4])
json_values = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 2, -1, 2**31 - 1, 2**31, 2**62, 2**63, 10**400, 5e-324, 1e308, 0.5])
    | st.floats()
    | any_texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_texts, inner, max_size=3),
    max_leaves=4,
)


@st.composite
def mutated(draw, samples, words=(), most=5):
    """A sample with some words changed, dropped, repeated or moved, or cut short. `words` are those of its language."""
    parts = _BOUNDARY.findall(draw(st.sampled_from(samples)))
    new = st.sampled_from([*SIGNS, "\0"]) | st.sampled_from(words or NUMBERS)
    # Hypothesis favours small numbers, which would leave all but a sample's beginning alone.
    places = st.integers(0, 2**16).map(lambda number: number * 40503)
    for kind in draw(st.lists(st.sampled_from("nnniiirrdtmc"), max_size=most)):
        numbers = [index for index, part in enumerate(parts) if part.isdecimal()]
        at = draw(places) % (len(parts) + 1)
        if kind == "n" and numbers:
            parts[numbers[at % len(numbers)]] = draw(st.sampled_from(NUMBERS))
        elif kind in "nir":
            parts[at : at + (kind == "r")] = [draw(new)]
        elif kind == "c":
            del parts[at:]
        else:
            span = slice(at, at + draw(st.integers(1, 12)))
            source = draw(places) % (len(parts) + 1)
            parts[span] = {"d": [], "t": parts[span] * 3, "m": parts[source : source + 12]}[kind]
    return "".join(parts)


def mutated_bytes(samples):
    return mutated([sample.decode("latin-1") for sample in samples], [*map(chr, range(256))]).map(
        lambda text: b"".join(sign.encode("latin-1" if sign <= "\xff" else "utf-8") for sign in text)
    )


@st.composite
def in_pieces(draw, data):
    cuts = sorted(number * 40503 % (len(data) + 1) for number in draw(st.lists(st.integers(0, 2**16), max_size=30)))
    return [data[start:end] for start, end in itertools.pairwise([0, *cuts, len(data)])]


def check_storable(value, most=2**63):
    """PostgreSQL takes no NUL, no half of a character, and in JSON no NaN. `most` bounds whole numbers."""
    if isinstance(value, str):
        assert not re.search("[\0\ud800-\udfff]", value), value
    elif isinstance(value, float):
        assert math.isfinite(value)
    elif isinstance(value, int):
        assert -most <= value < most
    elif dataclasses.is_dataclass(value):
        check_storable(vars(value), most)
    elif isinstance(value, Mapping):
        check_storable([*value.items()], most)
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value:
            check_storable(item, most)
    else:
        assert value is None or isinstance(value, bytes | enum.Enum) or hasattr(value, "isoformat"), value
