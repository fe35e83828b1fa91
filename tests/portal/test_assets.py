"""What a browser may keep of the scripts and styles."""

import re

from django.test import Client

from portal import assets


def test_all_that_a_page_names_is_kept_for_good_and_so_is_what_it_imports(alice):
    named = re.findall(r'"(/static/[^"]+)"', alice.page(alice.submit().get_absolute_url()))
    assert len(named) > 10
    for path in (*named, f"/static/v{assets.version()}/js/folder.js"):
        answer = Client().head(path)
        assert (answer.status_code, "immutable" in answer["Cache-Control"]) == (200, True), path


def test_another_version_or_none_gives_todays_file_but_not_to_keep(db):
    for folder in ("", "v0123456789ab/"):
        answer = Client().head(f"/static/{folder}js/base.js")
        assert (answer.status_code, answer["Cache-Control"]) == (200, "max-age=0, public")
    for name in ("js/missing.js", "../settings/services.py", "js/"):
        assert Client().get(f"/static/v{assets.version()}/{name}").status_code == 404


def test_the_version_follows_the_contents(settings, tmp_path):
    settings.STATICFILES_DIRS = [tmp_path]
    versions = []
    for text in ("one", "two", "one"):
        (tmp_path / "extra.js").write_text(text)
        versions.append(assets.version.__wrapped__())
    assert versions[0] == versions[2] != versions[1]
