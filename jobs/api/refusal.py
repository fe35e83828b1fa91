from django.forms import BaseForm


class Refusal(Exception):
    """Becomes the body that all refusals share: `detail` in words, and `errors` by field."""

    def __init__(self, status: int, detail: str, errors: dict[str, list[str]] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = errors or {}

    @classmethod
    def of_fields(cls, errors: dict[str, list[str]], status: int = 422) -> "Refusal":
        return cls(status, " ".join(f"{field}: {text}" for field, texts in errors.items() for text in texts), errors)

    @classmethod
    def of_form(cls, form: BaseForm, status: int = 422) -> "Refusal":
        return cls.of_fields({field: list(map(str, texts)) for field, texts in form.errors.items()}, status)

    @property
    def words(self) -> str:
        """For a page, where the fields' names would mean nothing."""
        return " ".join(text for texts in self.errors.values() for text in texts) or str(self)
