"""What a metric's name says about it."""

import re
from collections.abc import Sequence

_LOWER = re.compile(r"loss|error|entropy|perplexity|\b(err|r?mse|mae|mape|nll|ppl|wer|cer|fid|false|cost|brier)\b")
_HIGHER = re.compile(
    r"accura|precision|recall|reward|score|correlation|similarity|sensitivity|specificity|likelihood|success"
    r"|\b(acc|prec|au(ro|pr)?c|roc|f|fbeta|m?iou|io u|dice|jaccard|m?ap|m ap|(sacre)?bleu|rouge[a-z]*|meteor|cider|psnr"
    r"|ssim|r|returns?|top|ndcg|mrr|hits?|em|match|mcc|kappa|pearsonr?|spearmanr?|elbo|fitness|true|throughput)\b"
    r"|per sec"
)
_HELD_OUT = re.compile(r"\b(val|valid|validation|eval|dev)\b")


def higher_is_better(name: str) -> bool:
    """Where the name says nothing, it is taken for a loss."""
    words = _words(name)
    return not _LOWER.search(words) and bool(_HIGHER.search(words))


def main_metric(names: Sequence[str]) -> str:
    """The validation loss, or the nearest thing to it. Empty if there is no metric."""

    def rank(name: str) -> tuple[bool, bool, bool, int]:
        words = _words(name)
        is_quality = _LOWER.search(words) or _HIGHER.search(words)
        return not is_quality or "per sec" in words, not _HELD_OUT.search(words), "loss" not in words, len(name)

    return min(names, key=rank, default="")


def _words(name: str) -> str:
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
