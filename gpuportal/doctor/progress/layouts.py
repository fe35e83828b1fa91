"""Works out a line's layout: its prefix, bar, counters and pairs, and what kind of line they make."""

from functools import lru_cache

from gpuportal.doctor.progress import bars, counters, names, pairs
from gpuportal.doctor.progress.sheet import COUNT, Layout, Sheet, pattern

LONG = 600  # a longer line is taken apart only if it has a telling word

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = (
    r"(?:0000[-/.]00[-/.]00|00[-/.]00(?:[-/.]00(?:00)?)?|(?<![a-z])[iwe]0000|00000000"
    rf"|(?:[a-z]{{3}},? )?(?:{_MONTH} +00?|00[ -]{_MONTH})(?:[ -]0000)?)"
)
_TIME = r"00?:00:00(?:[.,]0{1,9})?"
_CLOCK = pattern(rf"(?<![\w.])(?P<dated>{_DATE}(?:[t_-]|,? +){_TIME})(?:z| ?[+-]00:?00| [ap]m| 0000\b)?")
_BARE_CLOCK = pattern(rf"[ ;[(]*+(?:info[ :[\]-]*)?(?P<dated>{_TIME})")
# What another stream wrote into the middle of a bar.
_INTRUDER = pattern(
    r"0000-00-00 00:00:00\.0{6}: [iwef] |[iwe]0000 00:00:00|warning:|/[\w/.-]{1,200}\.py:0+: |slurmstepd"
)
_RANK = pattern(
    r"(?<![\w/])(?:(?:local_|global_)?rank|gpu|worker|proc(?:ess)?|node|default|pid)[ :=_]{0,2}"
    r"(?P<n>0{1,8})(?:/0+)?(?![\w.%]| ?[mg]i?b)"
)
_TASK = pattern(r" *(?:(?P<n>0{1,4}): |\[0,(?P<m>0{1,4})\]<std(?:out|err)>:)")
_LEVEL = pattern(r"\b(?:info|debug|notice)\b(?:[\] :|-]+[\w.]{1,40}(?::(?=\S)| - |(?<=\.py)))?")
_SOURCE = pattern(r"\.(?:py|cc|cpp):0{1,6}\]")
_FILES = pattern(
    r"(?<![\w./-])(?:[\w./=-]{1,200}\.(?:py|cc|cpp|pt|pth|ckpt|h0|hdf0|keras|json|csv|txt|log|ya?ml|safetensors|bin|png|jpg)\b"
    r"(?::0+)?|(?:\.{0,2}/|https?://)[a-z_][\w./=-]{1,300})"
)
_TELLING = pattern(r"loss|epoch|step|(?<![a-z])iter|batch")
_FOREIGN = pattern(
    r'^\s*(?:file "|traceback|wandb:|gpuportal:|\+ |\$ |>>>)|namespace\('
    r"|[a-z](?:error|exception|warning): (?!0)"
    r"|\s--[a-z]|\bprint\(|^[ ;[]*(?:warning|error(?!:? +0)|usage"
    r"|hyper-?param\w*|config\w*|arg(?:ument)?s|options|settings)\b"
    r"|^(?![ ;[]*+(?:epoch|step|iter)).*?\b(?:we|you|when|if|will|would|should|must|may|can|please|because|which)\b"
)
_CELL = pattern(r"[ ;]*+\| +[a-z][\w/@. -]{0,60}?(?P<bar>\|) +[-+0.enaif]{1,30} *\| *$")
_SETTING = pattern(r"""[ ;\t]*+["']?[\w.-]{1,60}["']? *[:=] *\S{0,80} *$""")
_DECLARED = {
    "all_epochs": pattern(
        r"(?:(?<![\w-])(?<![a-z] )(?:--)?|\b(?:num|n|nb|max|total|scheduled|number of|num_train"
        r"|train(?:ing)?)[ _-]?)"
        rf"epochs[\"']?[ .]{{0,60}}[:= ] *(?P<n>{COUNT})(?![0/]|\.0*0 ?[a-z])"
        rf"|\btrain[\w ]{{0,30}} for (?P<m>{COUNT}) epochs"
    ),
    "all_steps": pattern(
        r"\b(?:total|max|num)[ _](?:optimization |train(?:ing)?[ _])?(?:steps|iters?|iterations)[\"']? *[:=] *"
        rf"(?P<n>{COUNT})|\btrain[\w ]{{0,30}} for (?P<m>{COUNT}) (?:steps|iterations)"
    ),
}
_CHORE = pattern(
    r"load(?!er)|fetch|\bmap\b|filter|token|generat|extract|process|prepar|cach|scan|read|writ|sav|resolv|convert"
    r"|encod|embed|sampl|build|comput|pars|copy|index|finding|creat|group|shard|install|collect"
)
_TRAINING_BAR = pattern(r"\b(?:train|steps?\b|iter|fit|fine-?tun|optimi)")
_EPOCH_BAR = pattern(r"\bepochs?\b")
_HEADING_WORDS = names.TRAINING | names.vocabulary(
    "start starting started begin beginning begins running now of the end finished finish done completed complete "
    "current progress new"
)
_WORD = pattern("[a-z][a-z_]+")


@lru_cache(maxsize=1024)
def layout_of(masked: bytes) -> Layout:
    if len(masked) > LONG and not any(word in masked for word in (b"loss", b"epoch", b"step", b"iter", b"%|")):
        return Layout()
    sheet = Sheet(masked.decode("latin-1"))
    layout = sheet.layout
    _find_prefix(sheet)
    if "0" not in sheet.text and "nan" not in sheet.text and "inf" not in sheet.text:
        layout.kind = "setting" if _SETTING.match(sheet.text) and sheet.text.strip()[-1] != ":" else ""
        if not layout.kind and len(_WORD.findall(sheet.text)) <= 4:
            layout.phase = next((phase for _, phase in pairs.phases(sheet.text)), "")
        return layout
    for role, wanted in _DECLARED.items():
        if ("epochs" in sheet.text or role == "all_steps") and (found := wanted.search(sheet.text)):
            sheet.keep(found, **{role: "n" if found["n"] else "m"})
    bars.find_bar(sheet)
    if layout.bar and (intruder := _INTRUDER.search(sheet.text, sheet.step_at or 0)):
        sheet.text = sheet.text[: intruder.start()]
    if layout.phase == "other" or (not layout.bar and _FOREIGN.search(sheet.text)):
        declared = {role: span for role, span in layout.counts.items() if role in _DECLARED}
        return Layout("" if layout.bar else "foreign", tail=layout.tail, counts=declared)
    is_setting = bool(_SETTING.match(sheet.text))
    if cell := _CELL.match(sheet.text):
        sheet.strike(cell.span("bar"), ":")
        sheet.is_cell = True
    layout.total_is_index = bool(layout.bar) and "v_num" in sheet.text
    sheet.strike_all(_FILES)
    bars.find_rates(sheet)
    if not counters.find_counters(sheet):
        return Layout()
    title = sheet.text[: sheet.step_at or 0]
    marks = pairs.phases(sheet.text)
    leading = [phase for at, phase in marks if at <= (sheet.step_at or 0)] if layout.counter else []
    layout.phase = leading[-1] if leading else ""
    pairs.find_pairs(sheet, marks)
    found_names = [names.describe(masked[start:end], phase) for (start, end), _, phase in layout.pairs]
    metrics = [name for name in found_names if name]
    if not layout.counter and marks and not any(name.is_result and not name.is_evaluation for name in metrics):
        layout.phase = marks[0][1]
    if layout.bar:
        _judge_bar(sheet, title, metrics)
    else:
        layout.kind = _kind(sheet, metrics, masked) or ("setting" if is_setting else "")
    return layout


def _find_prefix(sheet: Sheet) -> None:
    """Timestamps, ranks, log levels and loggers' names."""
    layout = sheet.layout
    telling = _TELLING.search(sheet.text)
    limit = min(160, telling.start() if telling else 160)
    if rank := _RANK.search(sheet.text, 0, 200):
        sheet.keep(rank, rank="n")
        sheet.strike(rank.span())
        layout.body = rank.end() if rank.end() <= limit else 0
    elif (task := _TASK.match(sheet.text)) and (task["m"] or (telling and telling[0] != "loss")):
        sheet.keep(task, rank="n" if task["n"] else "m")
        sheet.strike(task.span())
        layout.body = task.end()
    clock = _CLOCK.search(sheet.text, 0, 240) or _BARE_CLOCK.match(sheet.text)
    if clock and not (
        clock.start() and _INTRUDER.match(sheet.text, clock.start()) and telling and limit < clock.start()
    ):
        layout.clock = clock.span("dated")
        sheet.strike(clock.span())
        if clock.end() <= limit:
            layout.body = max(layout.body, clock.end())
    if (level := _LEVEL.search(sheet.text, 0, limit)) and not pairs.phases(level[0]):
        layout.body = max(layout.body, level.end())
    if source := _SOURCE.search(sheet.text, 0, limit):
        layout.body = max(layout.body, source.end())
    if layout.body:
        # A logger may be named after the phase, as in "INFO | valid | epoch 3".
        while sheet.text[layout.body : layout.body + 1] in ("]", ":", " ", "-", "|", ")"):
            layout.body += 1
        sheet.strike((0, layout.body))


def _judge_bar(sheet: Sheet, title: str, metrics: list[names.Name]) -> None:
    layout = sheet.layout
    layout.kind = "report"
    layout.is_titled = bool(_WORD.search(title))
    has_loss = any(name.rank for name in metrics)
    if layout.bar == "keras":
        layout.phase = layout.phase or ("" if metrics else "other")
    elif layout.phase in ("val", "test"):
        return
    elif "epoch" not in layout.counts and (_EPOCH_BAR.search(title) or "epoch" in layout.times):
        layout.bar, layout.phase = "epochs", "train"
    elif _CHORE.search(title) and not has_loss:
        layout.phase = "other"
    elif _TRAINING_BAR.search(title):
        layout.phase = "train"


def _kind(sheet: Sheet, metrics: list[names.Name], masked: bytes) -> str:
    layout = sheet.layout
    spare = [word for word in _WORD.findall(sheet.text) if word not in _HEADING_WORDS and word not in names.EVALUATION]
    has_results = any(name.is_result for name in metrics)
    has_settings = any(name.is_setting for name in metrics) or "all_epochs" in layout.counts
    has_times = bool(layout.times.keys() - {"left", "data"})
    has_loss = any(name.rank > 2 for name in metrics)
    if (
        not has_loss
        and not has_times
        and ("all_epochs" in layout.counts or sum(name.is_setting for name in metrics) > 1)
    ):
        return ""
    if not layout.counter and "epoch" not in layout.counts:
        is_scored = any(
            name.is_result and (name.is_evaluation or "acc" in name.text or sheet.is_cell) for name in metrics
        )
        layout.is_convincing = (has_loss or is_scored or sum(name.rank == 2 for name in metrics) > 1) and len(
            spare
        ) <= 1
        if has_results and len(spare) <= 4:
            return "loose"
        is_timed = has_times and not spare
        is_rate = len(metrics) == 1 and metrics[0].text.endswith(("lr", "learning_rate")) and not spare
        if len(spare) > 3:
            layout.phase = ""
        return "loose" if is_timed or is_rate or (sheet.is_cell and metrics) else ""
    if layout.counter in ("index", "bare", "doubtful", "samples") and "epoch" not in layout.counts:
        is_scored = has_results or any(name.is_evaluation for name in metrics)
        return "report" if (is_scored and len(spare) <= 4) or ("step" in layout.times and not spare) else ""
    if has_results:
        return "report" if len(spare) <= 8 else ""
    if has_settings and not has_times:
        return ""
    measured = [
        value
        for name, (_, value, _) in zip(metrics, layout.pairs, strict=True)
        if b"." in masked[slice(*value)] and not name.text.endswith(("lr", "rate"))
    ]
    if (has_times or (measured and not sheet.is_passing)) and len(spare) <= 2:
        return "report"
    if len(spare) > 2 or (
        spare and (sheet.is_passing or not (metrics or (len(spare) == 1 and "epoch" in layout.counts)))
    ):
        return ""
    if "epoch" in layout.counts and not spare:
        start = layout.counts["epoch"][0]
        if "epochs" in layout.counts or layout.counter or masked[:start].endswith(b"epoch "):
            return "report"
    return "heading"
