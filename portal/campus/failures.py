"""What can keep someone from signing in, as the page says it."""


class Failure(Exception):
    status: int
    title: str


class Stale(Failure):
    status, title = 400, "This sign-in has expired"

    def __init__(self) -> None:
        super().__init__(
            "It took too long, was already used, or began in another browser. Cookies must be allowed. Start again."
        )


class Denied(Failure):
    status, title = 403, "Access denied"


class Misconfigured(Failure):
    status, title = 502, "Campus sign-in is not set up correctly"

    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Tell the portal's staff, who will find more in its log.")


class Unavailable(Failure):
    status, title = 503, "Campus sign-in is not answering"

    def __init__(self) -> None:
        super().__init__("Try again in a few minutes. Jobs on the clusters are not affected.")
