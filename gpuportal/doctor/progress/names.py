"""What a printed name stands for."""

import re
from dataclasses import dataclass
from functools import lru_cache


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


TRAINING = vocabulary("train training trn tr learn")
TESTING = vocabulary("test testing tst")
EVALUATION = TESTING | vocabulary("val valid validation validating validate eval evaluation evaluating evaluate dev")
STEPS = vocabulary("step steps it iter iters itr iteration iterations batch batches update updates")

_LOSSES = vocabulary("loss losses cost")
_PLAIN = TRAINING | vocabulary(
    "avg average averaged ave mean running run smoothed smooth moving batch minibatch mini step iter epoch current cur "
    "curr last total tot overall lm reduced main value set is final net output m"
)
_ERRORS = vocabulary("mse rmse nll elbo error err objective obj ce xent bce crossentropy learn")
_RESULTS = _ERRORS | vocabulary(
    "acc accuracy auc auroc mae mape ppl perplexity bleu rouge wer cer dice iou miou map ap f precision prec recall "
    "psnr ssim fid reward rewards rew return score top bpc kl"
)
_SETTINGS = vocabulary(
    "weight weights coef coeff coefficient lambda scale scaler scaling factor threshold thresh thres tol tolerance "
    "target min max delta gamma alpha beta eps epsilon margin smoothing patience freq frequency interval every window "
    "fn type decay momentum dropout seed workers size epochs ratio gain mult multiplier clip"
)
_NO_METRICS = vocabulary("v_num rank pid gpu cuda device line seed fold epochs steps version port id job size")

_TIMES = vocabulary("time timing took taken takes elapsed duration dur dt runtime sec secs seconds ms")
_TIME_FILLERS = (_TIMES | STEPS | _PLAIN) | vocabulary(
    "per s in for this the of one cost spent used wall done finished completed complete ended end speed global"
)


@dataclass(frozen=True)
class Name:
    """`rank` says how surely this is the main training loss: from 3 on it is; 2 is some loss; 1 is an error measure."""

    text: str
    printed: str
    is_result: bool
    is_setting: bool
    is_evaluation: bool
    rank: int


def words(name: str) -> list[str]:
    return re.findall("[a-z]+", name)


@lru_cache(maxsize=2048)
def describe(printed: bytes, phase: str) -> Name | None:
    """`phase` is "val" or "test" where the line, but perhaps not the name, says so."""
    text = re.sub(r"\s+", "_", printed.decode(errors="replace").lower().strip(" .-"))[:64]
    if text in _NO_METRICS or text.endswith("epochs"):
        return None
    # Takes apart names such as trainloss and lossD.
    parts = set(words(re.sub("(loss(?:es)?)", r" \1 ", text)))
    is_loss = bool(parts & _LOSSES) or text in ("errd", "errg")
    is_setting = bool(parts & _SETTINGS)
    is_result = (is_loss or bool(parts & _RESULTS)) and not is_setting
    if parts & EVALUATION or not is_result or "best" in parts:
        return Name(text, text, is_result, is_setting, bool(parts & EVALUATION), 0)
    is_plain = is_loss and parts <= _PLAIN | _LOSSES and not re.search(r"\d", text)
    if phase and not parts & TRAINING:
        return Name(f"{phase}_{'loss' if is_plain else text}", text, True, False, True, 0)
    if is_plain:
        return Name(text, text, True, False, False, 5 if text == "loss" else 4 if "total" in parts else 3)
    return Name(text, text, True, False, False, 2 if is_loss else int(parts <= _PLAIN | _ERRORS))


def time_role(name: str, has_unit: bool) -> str | None:
    """What a named duration is the time of; "" for something of no interest, and None if it is no duration.

    A "plain" time may be that of a step, of several or of all so far. "took" and "total" narrow that down.
    """
    parts = set(words(re.sub(r"\b(data|batch|step|iter|epoch)(?:time| ?\([ts]\))$", r"\1 time", name)))
    if parts & {"eta", "etc", "remaining", "remain", "left"}:
        return "left"
    if re.search(r"(?:/|per[ _]?)(?:s|sec|second)$", name) or name == "ups":
        return "rate" if name == "ups" or (parts & STEPS and parts <= STEPS | _TIME_FILLERS | {"second"}) else None
    is_cost = "cost" in parts and parts & {"batch", "reader"} and "_" in name
    if not (has_unit or parts & _TIMES or is_cost or name == "data" or name.startswith("s/")):
        return None
    if parts & {"data", "reader", "dataloader", "loader"} and not parts & (EVALUATION | {"total", "loaded"}):
        return "data"
    if not parts <= _TIME_FILLERS:
        return ""
    if parts & STEPS:
        return "step"
    if "epoch" in parts:
        return "epoch"
    if parts & {"total", "tot", "runtime", "wall", "elapsed"}:
        return "total"
    return "took" if parts & {"took", "takes", "in"} else "plain"
