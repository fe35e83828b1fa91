from requests.utils import parse_header_links

from clusters import audit
from jobs.models.notifications import AllowedHost


def following(person, answer):
    (link,) = parse_header_links(answer["Link"])
    return person.api.get(link["url"])


def test_the_next_page_of_jobs_keeps_the_filters_and_is_not_shifted_by_new_jobs(alice):
    ids = [alice.submit(name=name).pk for name in ("a&b", "a&b", "other", "a&b", "a&b")]
    first = alice.get("jobs?q=a%26b&limit=2&offset=1")
    assert ([job["id"] for job in first.json()["items"]], first["X-Total-Count"]) == ([ids[3], ids[1]], "4")
    alice.submit(name="a&b")
    last = following(alice, first)
    assert ([job["id"] for job in last.json()["items"]], last.json()["count"], "Link" in last) == ([ids[0]], 5, False)
    assert alice.get(f"jobs?before={'9' * 30}").status_code == 422


def test_other_lists_are_whole_unless_a_page_is_asked_for(alice):
    job = alice.submit()
    for number in range(4):
        job.events.create(kind="notice", text=str(number))
        alice.api.post("/api/v1/datasets", {"address": f"https://example.org/{number}.zip"})
    whole = alice.get(f"jobs/{job.pk}/events")
    pages = [first := alice.get(f"jobs/{job.pk}/events?limit=3"), following(alice, first)]
    assert (len(whole.json()), pages[0].json() + pages[1].json()) == (5, whole.json())
    assert ["Link" in answer for answer in (whole, *pages)] == [False, True, False]
    datasets = alice.get("datasets").json()["items"]
    assert alice.get("datasets?offset=1&limit=2").json() == {"items": datasets[1:3], "count": 4}
    assert alice.get("clusters?offset=9").json() == []
    assert alice.get("secrets?limit=0").json()["errors"].keys() == {"limit"}


def test_sweeps_messages_and_the_audit_trail_are_paged_as_jobs_are(staff):
    AllowedHost.objects.create(host="hooks.example.org")
    webhook = {"kind": "json", "address": "https://hooks.example.org/a"}
    destination = staff.api.post("/api/v1/notifications/destinations", webhook).json()["id"]
    makers = {
        "sweeps": lambda: staff.send("sweeps", list="--lr 1"),
        "notifications/deliveries": lambda: staff.api.post(f"/api/v1/notifications/destinations/{destination}/test"),
        "usage/audit": lambda: audit.record(staff.user, "pause", None, "a job"),
    }
    for route, make in makers.items():
        for _ in range(3):
            make()
        whole, first = staff.get(route).json()["items"], staff.get(f"{route}?limit=2")
        make()
        last = following(staff, first)
        assert first.json()["items"] + last.json()["items"] == whole, route
        assert (first["X-Total-Count"], last.json()["count"], "Link" in last) == ("3", 4, False), route
