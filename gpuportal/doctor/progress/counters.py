"""Finds the counters of epochs and steps."""

import re

from gpuportal.doctor.progress.sheet import COUNT, Sheet, pattern

_PASSING = r"(?P<passing>\b(?:at|after|in|for|on|of|@) (?:the )?)?"
_OWN = r"(?:(?:train(?:ing)?|trainer|cur|curr|current)[_/.])?"
_BETWEEN = (
    r"""(?:[ _](?:no\.?|num(?:ber)?|idx|id)|\((?P<phase>[a-z]{3,10})\))?["']? {0,30}+[:=#]?[ \t]{0,30}+["'[(]? *+"""
)
_TOTAL = rf"(?:\]? {{0,8}}(?:/|of|out of) {{0,12}}\[?(?P<total>{COUNT}))?"
_END = r"(?![0%]|\.0|:00|e-0| ?(?:ms|s|sec)\b|[a-z])[\])]?"
_EPOCH = pattern(
    rf"{_PASSING}(?<![\w./-]){_OWN}(?P<word>epochs?(?:-(?=0))?|ep\.?|epo|e(?=[ :]?0)){_BETWEEN}"
    rf"(?P<n>0{{1,9}}+(?:\.0{{1,20}}+)?){_TOTAL}{_END}"
)
_ROUND = pattern(rf"{_PASSING}(?<![\w./-])(?P<word>episode|round|generation){_BETWEEN}(?P<n>0{{1,9}}+){_TOTAL}{_END}")
_NTH_EPOCH = pattern(r"(?<![\w.])(?P<n>0{1,9})(?:/(?P<total>0{1,9}))?(?:(?:st|nd|rd|-?th) )?epoch\b")
_BAR_TITLE = pattern(r"[ ;]*+train(?:ing)?:? *\[ *(?P<n>0{1,6})/(?P<total>0{1,6})\]")
_AFTER = pattern(rf"\bafter (?P<n>{COUNT}) (?:training )?(?:(?P<epochs>epoch)|step|iteration|batche?)(?:s|\(s\))?")
_STEP = pattern(
    rf"{_PASSING}(?<![\w.-]){_OWN}(?P<word>(?:global|total)[ _]?(?:step|iter)|(?:total_)?timesteps|num_updates|gstep"
    rf"|(?:mini-?)?batch(?:es)?|steps?|iterations?|iters?|itr|it|updates?|up\.|b(?=[ :]?0+/)){_BETWEEN}"
    rf"(?:0{{1,9}}-(?=0))?(?P<n>{COUNT})(?:\.0(?!0))?{_TOTAL}{_END}"
)
_NTH_STEP = pattern(r"(?<![\w.])(?:0{1,9}-)?(?P<n>0{1,9})(?:(?:st|nd|rd|-?th) )?(?:batch|iteration|step)\b")
_QUALIFIED = pattern(
    r"\b(?:best|max|min|num|n|number of|start|first|last|total|warm-?up|every|per|each|save|log|decay|micro"
    r"|accumulation|skipped|nan|from|until|to|since|next|job|optimization|size|time)[ -]$"
)
_RECALLED = pattern(r"\b(?:best|resum|restor|load|early|stopp|sav(?:ing|ed)|checkpoint)")
_SAVED = pattern(r"[^a-z]*+(?:saving|saved|loaded|restored|resum)")
_MENTION = pattern("epoch|step|iter|batch")
_FRACTION = pattern(
    rf"(?<![\w./,:-])(?P<n>{COUNT}) {{0,8}}/ {{0,8}}(?P<total>{COUNT})(?![\w/]|\.0)"
    r"(?P<samples> (?:samples|examples|images|imgs|tokens|words|sentences))?(?P<percent>\]? ?\( *0[0.]*%\))?"
)
_SCORED = pattern(r"(?:acc\w*|correct|errors?|score|patience|counter|fold|trial|run|task|stage|%)[ :=([]*$")
_OTHER_COUNTERS = pattern(
    r"\b(?:fold|trial|split|seed|stage|phase|run)[ :=#[]{0,3}0{1,6}(?: ?(?:/|of) ?0{1,6})?(?![.0])"
)
_BRACKETED_PAIR = pattern(
    rf"[ ;]*+(?:[a-z]{{3,10}}:? *(?=\[ *0+/))?\[ *(?P<epoch>0{{1,6}})(?:/(?P<epochs>0{{1,6}}))?"
    rf"(?:, *|\] ?\[ *)(?P<n>0{{1,9}})(?:/ *(?P<total>{COUNT}))?\]"
)
_TRAIN_NUMBER = pattern(r"\btrain(?:ing)?:? +(?P<n>0{1,6})(?= \[ *0)")
_BRACKETED = pattern(r" *\[ *(?P<n>0{1,9})\]")
_INDEX = pattern(r"[ ;]*+(?:\[ *(?P<n>0{1,9})\]|(?:#|(?=0+:))(?P<m>0{1,9}):?)\s")
_LOSS = pattern(r"loss|cost|acc")


def find_counters(sheet: Sheet) -> bool:
    """Returns False if the line recalls another moment, as in "Resuming from epoch 3"."""
    sheet.strike_all(_OTHER_COUNTERS)
    has_results = bool(_LOSS.search(sheet.text))
    epochs = _own(sheet, _EPOCH) or _own(sheet, _ROUND)
    steps = _own(sheet, _STEP)
    if not has_results:
        epochs = [found for found in epochs if found["word"] not in ("e", "epochs") or found["total"]]
    if not has_results and not epochs:
        steps = [found for found in steps if found["word"][-1] != "s" or found["total"] or "time" in found["word"]]
    if epochs and epochs[0].re is _ROUND:
        steps = [found for found in steps if found["word"] != "steps"]
    first = mention.start() if (mention := _MENTION.search(sheet.text)) else 0
    if not sheet.layout.bar and _RECALLED.search(sheet.text, 0, first) and "0.0" not in sheet.text[:first]:
        return False
    if has_results and _SAVED.match(sheet.text):
        return False
    if has_results and not epochs and not steps and (after := _AFTER.search(sheet.text)):
        sheet.keep(after, **{"epoch" if after["epochs"] else "step": "n"})
        sheet.layout.counter = sheet.layout.counter or ("" if after["epochs"] else "named")
        sheet.strike(after.span(), " ")
    if epochs:
        sheet.keep(epochs[0], epoch="n", epochs="total")
        sheet.is_passing = bool(epochs[0]["passing"])
    elif found := _NTH_EPOCH.search(sheet.text) or (sheet.layout.bar and _BAR_TITLE.match(sheet.text)):
        sheet.keep(found, epoch="n", epochs="total")
        sheet.strike(found.span())
    if steps and "step" not in sheet.layout.counts:
        _keep_step(sheet, min(steps, key=_preference))
        sheet.is_passing = all(found["passing"] for found in epochs + steps)
    for found in epochs + steps:
        sheet.strike(found.span(), " ")
        if found["phase"]:
            sheet.text = sheet.text[: found.start("phase")] + found["phase"] + sheet.text[found.end("phase") :]
            if steps and found is steps[0]:
                sheet.step_at = found.end()
    if "step" not in sheet.layout.counts or (sheet.layout.counter == "global" and epochs):
        _find_unnamed(sheet, epochs[0].end() if epochs else None)
    return True


def _own(sheet: Sheet, wanted: re.Pattern[str]) -> list[re.Match[str]]:
    """Leaves out the likes of "best epoch 3" and "warmup steps 500"."""
    found = list(wanted.finditer(sheet.text))[:6]
    return [
        one
        for one in found
        if not (qualifier := _QUALIFIED.search(sheet.text, max(0, one.start() - 16), one.start()))
        or (qualifier[0] == "start " and not qualifier.start() and not set(one[0]) & set(":="))
        or (qualifier[0] == "time " and one["passing"])
    ]


def _is_global(found: re.Match[str]) -> bool:
    return found["word"].startswith(("g", "total", "num", "time"))


def _preference(found: re.Match[str]) -> tuple[bool, bool, bool]:
    """A counter within the epoch comes before a global one."""
    return _is_global(found), not found["word"].endswith("batch") or not found["total"], not found["total"]


def _keep_step(sheet: Sheet, found: re.Match[str]) -> None:
    sheet.keep(found, step="n", steps="total")
    sheet.layout.counter = "global" if _is_global(found) else "named"
    sheet.step_at = found.start()


def _find_unnamed(sheet: Sheet, epoch_end: int | None) -> None:
    """Counters told by their place: [1, 200], [1/5][50/900], Train: 3 [50/900], or [50] at the line's start."""
    layout = sheet.layout
    has_epoch = "epoch" in layout.counts
    if not has_epoch and (found := _BRACKETED_PAIR.match(sheet.text)):
        sheet.keep(found, epoch="epoch", epochs="epochs", step="n", steps="total")
        layout.counter = "bare"
        sheet.step_at = found.end() - 1
        sheet.strike((sheet.text.index("["), found.end()))
        return
    if found := _fraction(sheet):
        sheet.keep(found, step="n", steps="total")
        is_doubtful = found["percent"] or "loss" in sheet.text[: found.start()]
        layout.counter = "samples" if found["samples"] else "doubtful" if is_doubtful else "bare"
        if not has_epoch and (number := _TRAIN_NUMBER.search(sheet.text)):
            sheet.keep(number, epoch="n")
            sheet.strike(number.span("n"))
    elif layout.counter:
        return
    elif found := _NTH_STEP.search(sheet.text) or (_BRACKETED.match(sheet.text, epoch_end) if epoch_end else None):
        sheet.keep(found, step="n")
        layout.counter = "bare"
    elif not has_epoch and (found := _INDEX.match(sheet.text)):
        sheet.keep(found, step="n" if found["n"] else "m")
        layout.counter = "index"
    else:
        return
    sheet.step_at = found.end() - 1
    sheet.strike(found.span())


def _fraction(sheet: Sheet) -> re.Match[str] | None:
    for found in list(_FRACTION.finditer(sheet.text))[:4]:
        if not _SCORED.search(sheet.text, max(0, found.start() - 20), found.start()):
            return found
    return None
