"""A browser's tab, and what can be measured of the page in it."""

import functools

from tests import programs

DESKTOP, PHONE = ("light", 1280), ("dark", 360)
STANDARDS = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"]

AXE = """async ([values, exclude]) => {
  const options = { runOnly: { type: "tag", values }, resultTypes: ["violations"], preload: false };
  const { violations } = await axe.run({ exclude }, options);
  return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id} at ${node.target}: ${node.failureSummary}`));
}"""
# Charts follow a new width in the next frame.
EXCESS_WIDTH = """async () => {
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  return document.documentElement.scrollWidth - document.documentElement.clientWidth;
}"""
# What axe does not ask.
HOUSE_RULES = """() => {
  const all = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  const isUntold = (control) => !control.ariaDescribedByElements?.some((each) => each.matches(".errorlist"));
  return [
    ...document.getAnimations().map(() => "something moves"),
    ...all("canvas:not([role=img][aria-label])").map(() => "a chart has no text"),
    ...all(".state").filter((each) => !each.textContent.trim()).map(() => "a state is told by colour alone"),
    ...all(".field > [aria-invalid]").filter(isUntold).map(({ id }) => `${id} is not tied to its error`),
  ];
}"""


@functools.cache
def _axe():
    return (programs.node() / "node_modules/axe-core/axe.min.js").read_text()


class Reader:
    def __init__(self, page, url):
        self.page, self.url, self.errors = page, url, []
        page.on("pageerror", lambda error: self.errors.append(f"{page.url}: {error}"))
        page.on("console", self._heed)
        page.on("dialog", lambda dialog: dialog.accept())

    def _heed(self, message):
        if "Content Security Policy" in message.text:
            self.errors.append(f"{self.page.url}: {message.text}")

    def become(self, person):
        self.page.goto("about:blank")  # or the last page's poll would reload it, as another user's
        self.page.context.clear_cookies()
        if person:
            cookies = person.browser.cookies.items()
            self.page.context.add_cookies([{"name": name, "value": c.value, "url": self.url} for name, c in cookies])

    def use(self, mode):
        scheme, width = mode
        self.page.emulate_media(color_scheme=scheme)
        self.page.set_viewport_size({"width": width, "height": 800})

    def unfold(self):
        self.page.evaluate("for (const each of document.querySelectorAll('details')) each.open = true")

    def violations(self, exclude=()):
        """Evaluated, since the content policy would refuse a script element."""
        self.page.evaluate(f"{_axe()};0")
        return self.page.evaluate(AXE, [STANDARDS, list(exclude)]) + self.page.evaluate(HOUSE_RULES)

    def excess_width(self):
        return self.page.evaluate(EXCESS_WIDTH)
