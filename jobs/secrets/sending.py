from clusters.models import Account


def transfers(account: Account, names: list[str]) -> tuple[str, ...]:
    return ()
