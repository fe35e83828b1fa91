"""Decide whether a job trains on the CPU. Libraries that it only imports often say so when it does not."""

from gpuportal.doctor.causes.ledger import Ledger, Sighting
from gpuportal.doctor.causes.rule import Role

_ABOUT_THE_GPU = ("gpu-oom", "gpu-busy", "gpu-hardware", "gpu-arch-unsupported", "cuda-mismatch")


def fallback(ledger: Ledger, exit_code: int | None, blamed: list[Sighting]) -> Sighting | None:
    if any(seen.rule.cause in _ABOUT_THE_GPU for seen in blamed):
        return None
    signs = [seen for seen in ledger.sightings() if seen.rule.role is Role.FALLBACK]
    signs = [seen for seen in signs if _trained(ledger, seen, exit_code) and not _is_refuted(ledger, seen)]
    return min(signs, key=lambda seen: seen.rule.name in ("on-cpu", "tensorflow-without-drivers"), default=None)


def _trained(ledger: Ledger, sign: Sighting, exit_code: int | None) -> bool:
    """With the library that has no GPU."""
    progressed = ledger.progress > sign.progress
    if not sign.rule.name.startswith("tensorflow-"):
        return progressed or not exit_code
    if ledger.mark("keras-progress") > sign.at:
        return True
    # TensorFlow says this on import, even where it goes on to use the GPU.
    if sign.rule.name == "tensorflow-without-drivers":
        return False
    return progressed and not ledger.mark("torch")


def _is_refuted(ledger: Ledger, sign: Sighting) -> bool:
    stops = [seen.at for seen in ledger.sightings() if seen.rule.role is Role.VERDICT]
    start = max((at for at in (*stops, ledger.mark("restart")) if at < sign.at), default=0)
    if ledger.mark("gpu-proof") > start:
        return True
    told = ledger.mark("gpu-claim")
    if sign.rule.name != "on-cpu":  # a script may see a GPU and still choose the CPU
        told = max(told, ledger.mark("gpu-seen"))
    # A script that lists its settings names the device that it wants, and only then finds that it is not there.
    is_explicit = sign.rule.name in ("gpu-missing", "gpu-unused") or ledger.mark("keras-progress") > sign.at
    return told > (sign.at if is_explicit else start)
