class Refusal(Exception):
    """Becomes the body that all refusals share: `detail` in words, and `errors` by field."""

    def __init__(self, status: int, detail: str, errors: dict[str, list[str]] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.errors = errors or {}

    @classmethod
    def of_fields(cls, errors: dict[str, list[str]], status: int = 422) -> "Refusal":
        return cls(status, " ".join(f"{field}: {text}" for field, texts in errors.items() for text in texts), errors)
