import re
from pathlib import Path

from portal.api import api

ROOT = Path(__file__).parents[2]


def test_every_route_is_documented_and_no_other():
    paths = api.get_openapi_schema(path_prefix="")["paths"]
    routes = {
        f"{method.upper()} {re.sub('[a-z]+_id', 'id', path)}" for path, methods in paths.items() for method in methods
    }
    assert routes == set(re.findall(r"^\| `([A-Z]+ /\S+)`", (ROOT / "docs/api.md").read_text(), re.MULTILINE))


def test_every_setting_is_documented_with_its_default():
    rows = [row for page in ROOT.glob("docs/*.md") for row in page.read_text().splitlines() if row.startswith("| `")]
    source = "".join(module.read_text() for module in ROOT.glob("portal/settings/*.py"))
    settings = re.findall(r'(?:number|megabytes)\("(\w+)", (\d+)\)', source)
    assert settings
    for name, default in settings:
        (row,) = [row for row in rows if f"`{name}`" in row.split("|")[1]]
        names, defaults = (cell.strip().split(", ") for cell in row.split("|")[1:3])
        assert defaults[names.index(f"`{name}`")] == default


def test_every_link_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w/.-]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
