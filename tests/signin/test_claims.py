import pytest

from portal.campus import claims, configuration
from portal.models import User

GIVEN = {"OIDC_ISSUER": "https://login.example.invalid", "OIDC_CLIENT_ID": "portal"}


def configured(**more):
    return configuration.read(lambda name: (GIVEN | more).get(name, ""))


@pytest.mark.parametrize(
    ("said", "name"),
    [
        ("Zoë O'Brien", "zoe-o-brien"),
        ("\N{CYRILLIC SMALL LETTER A}dmin", "dmin"),
        ("../<b>\0\ud800x/..", "b-x"),
        ("=1+1", "1-1"),
        ("x" * 500, "x" * 60),
        (["first", "second"], "first"),
        *((odd, "mailbox") for odd in ("李", "", None, 7, {"a": "b"})),
    ],
    ids=ascii,
)
def test_any_claim_gives_a_valid_name(said, name):
    visitor = claims.read(configured(), {"sub": "1", "preferred_username": said, "email": "mailbox@example.edu"})
    assert visitor.name == User._meta.get_field("username").clean(name, None)


@pytest.mark.parametrize(
    ("email", "verified"),
    [
        *((address, True) for address in ("a@notexample.edu", "a@example.edu.invalid", "example.edu", None)),
        ("a@example.edu@example.invalid", True),
        *(("a@example.edu", said) for said in (False, "false", None)),
    ],
)
def test_a_mail_domain_is_matched_whole_and_verified(email, verified):
    said = {"sub": "1", "email": email, "email_verified": verified}
    assert "no verified mail address" in claims.read(configured(OIDC_MAIL_DOMAINS="example.edu"), said).why_not


def test_a_group_is_matched_whole():
    campus = configured(OIDC_STAFF_GROUPS="ops")
    said = ("ops", ["a", "ops"], "devops", "not ops", {"ops": False}, [["ops"]])
    assert [claims.read(campus, {"sub": "1", "groups": each}).is_staff for each in said] == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    "issuer",
    ["", "login.example.invalid", "http://login.example.invalid", "https://a.invalid/.well-known/x", "http://["],
)
def test_a_wrong_issuer_stops_the_start(issuer):
    with pytest.raises(SystemExit, match="GPUPORTAL_OIDC_ISSUER"):
        configured(OIDC_ISSUER=issuer)
