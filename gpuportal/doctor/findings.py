"""What the doctor concludes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """`changes` are fields of a resume, as the API names them. `label` stands on the button that applies them."""

    label: str
    changes: Mapping[str, str | int | list[str]]


@dataclass(frozen=True)
class Finding:
    """`fatal`: this cause stopped, held or refused the job. `title` says what is wrong in one sentence."""

    cause: str
    fatal: bool
    title: str
    evidence: str
    advice: str
    remedies: tuple[Remedy, ...] = ()

    def to_json(self) -> dict[str, Any]:
        remedies = [{"label": remedy.label, "changes": dict(remedy.changes)} for remedy in self.remedies]
        return {**vars(self), "remedies": remedies}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Finding":
        remedies = tuple(Remedy(**remedy) for remedy in fields.get("remedies", ()))
        title = fields.get("title", "")
        return cls(fields["cause"], fields["fatal"], title, fields["evidence"], fields["advice"], remedies)
