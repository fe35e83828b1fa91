"""Finds progress bars, and rates such as 2.4it/s. A bar's drawing has become ## by now, unless it was ASCII."""

from gpuportal.doctor.progress.sheet import CLOCKED, COUNT, DURATION, NUMBER, UNIT, Sheet, pattern

_AMOUNT = r"0{1,12}(?:\.0{1,3})?[kmg]?"
_FRACTION = rf"(?P<n>{_AMOUNT})/(?P<total>{_AMOUNT}|\?|-+)(?![\w.])"
_PERCENT = r"(?<![0.])0{1,3}(?:\.0{1,2})?%"
_KERAS = pattern(
    rf"[ ;]*+(?P<n>{COUNT})/(?:(?P<total>{COUNT})|unknown)"
    rf"(?: \[[=>.]{{5,}}\](?: -)?| (?:## ?)+| -(?= 0+s )|(?<=unknown)(?: -)?)"
    rf" *(?:(?P<eta>eta: )?(?P<time>{DURATION})(?!/))?"
)
_BARS = (
    pattern(rf"{_PERCENT} ?\|[ #0=>.*\x80-\xff-]{{0,300}}+\|? *(?:{_FRACTION})?"),
    pattern(rf"(?:{_PERCENT} ?)?(?<!#)(?:## ?){{1,4}}(?: *{_PERCENT})?[ |]*(?:{_FRACTION}|(?<=%))"),
    pattern(rf"(?:\| *\| *(?P<n>0{{1,12}})/(?P<total>\?)|(?<![\w.])(?P<m>0{{1,12}})[a-z]{{2,8}})(?= \[{CLOCKED}[,<])"),
)
_TIMES = pattern(rf"(?<![\w:] )(?<![0:])(?P<elapsed>{CLOCKED})(?:(?:<| \xe2\x80\xa2 | < )(?P<left>{CLOCKED}|[-:?]+))?")
_RICH_TIMES = pattern(rf"(?P<elapsed>{CLOCKED})(?:<| \xe2\x80\xa2 | < )(?P<left>{CLOCKED}|[-:?]+)")
_REST_OF_BAR = pattern(r"(?:[^\[\]]++|\[[^\[\]]*+\])*+\]")
_BYTES = pattern(r"[0?] ?[kmgt]?i?b(?:/s|ytes)|0 ?[kmg]i?b? ?/ ?0[0.]* ?[kmg]i?b|0/0[0.]* [kmg]i?b\b")
_SAMPLES = pattern(r"[0?], +(?:0[0.]*k?|\?) ?(?:img|image|sample|example|ex|tok|token)s?/s")
_THING = r"(?P<thing>it|iters?|iterations?|steps?|batch(?:es)?|ba|updates?|epochs?|ep)\b"
_DURATION_EACH = pattern(rf"(?<![\w.])(?P<value>{NUMBER} ?{UNIT}) ?(?:/| per ) ?{_THING}(?! ?[:=])")
_RATE = pattern(rf"(?<![\w.])(?P<value>{NUMBER}) ?{_THING} ?(?:/| per ) ?s(?:ec(?:ond)?)?\b(?! ?[:=])")
_ITEM = r"(?:tok(?:en)?|sample|example|ex|im(?:g|age)?|word|frame|seq(?:uence)?)"
_ITEMS = rf"{_ITEM}s?[ _]?(?:/|per)[ _]?s(?:ec(?:ond)?)?\b"
_THROUGHPUTS = (
    pattern(rf"(?<![a-z])(?:{_ITEMS}|throughput|[wtif]ps)[\"']? ?[:=] *(?P<value>{NUMBER})(?![\w.])"),
    pattern(rf"(?<![\w.])(?P<value>{NUMBER}) ?{_ITEMS}(?! ?[:=]| +0)"),
    pattern(rf"(?<![a-z]){_ITEMS} +(?P<value>{NUMBER})(?![\w.])"),
)
_NUMBER_NEXT = pattern(" +0")
_OTHER_RATE = pattern(
    rf"(?<![\w.])(?:{NUMBER}|\?) ?(?:[a-z]{{0,12}}/s(?:ec)?\b(?! ?[:=]| +0)|{UNIT}/\w{{1,12}}\b(?! ?[:=]))"
)


def find_bar(sheet: Sheet) -> None:
    layout, text = sheet.layout, sheet.text
    if found := _KERAS.match(text):
        layout.bar = "keras"
        sheet.keep(found, step="n", steps="total")
        if found["time"]:
            layout.times["keras"] = found.span("time"), 1
    elif found := next(filter(None, (bar.search(text) for bar in _BARS)), None):
        layout.bar = "steps"
        if _BYTES.search(text, 0, found.end() + 40):
            layout.phase = "other"
        if found["n"]:
            sheet.keep(found, step="n", steps="total")
        elif "m" in found.groupdict():
            sheet.keep(found, step="m")
    else:
        return
    sheet.step_at = found.start()
    layout.counter = "samples" if _SAMPLES.search(text) and layout.bar == "steps" else "bar"
    sheet.strike(found.span())
    after = found.end()
    if layout.bar == "steps" and (times := _RICH_TIMES.search(text, after) or _TIMES.search(text, after)):
        if times["left"] or text[times.start() - 1] == "[":
            layout.times["elapsed"] = times.span("elapsed"), 1
        if times["left"] and times["left"][0] == "0":
            layout.times["left"] = times.span("left"), 1
        sheet.strike(times.span())
        # What is printed while a bar is showing lands at its end.
        if text[times.start() - 1] == "[" and (rest := _REST_OF_BAR.match(text, times.end())):
            layout.tail = rest.end() if text[rest.end() :].strip() else 0
            sheet.text = sheet.text[: rest.end()]


def find_rates(sheet: Sheet) -> None:
    if stated := next(filter(None, (wanted.search(sheet.text) for wanted in _THROUGHPUTS)), None):
        sheet.layout.throughput = stated.span("value")
    if "/" not in sheet.text and " per " not in sheet.text:
        return
    for wanted, unit in ((_DURATION_EACH, 1), (_RATE, -1)):
        for found in list(wanted.finditer(sheet.text))[:4]:
            # In "loss 0.5 ms/batch 12", the number before the unit is not its value.
            if not _NUMBER_NEXT.match(sheet.text, found.end()) or sheet.layout.bar:
                role = "epoch" if found["thing"].startswith("ep") else "step"
                sheet.layout.times.setdefault(role, (found.span("value"), unit))
                sheet.strike(found.span())
    sheet.strike_all(_OTHER_RATE)
