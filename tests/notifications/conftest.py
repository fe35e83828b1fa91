import pytest
from django.utils import timezone

from jobs.models.notifications import AllowedHost, Delivery
from portal.settings import outward
from tests import receivers
from tests.workers.conftest import run  # noqa: F401
from workers.notifying import sending


class Subscriber:
    """A user at the API, and a worker that sends when asked to."""

    def __init__(self, person):
        self.person = person

    def post(self, route="", status=201, **fields):
        path = f"/api/v1/notifications/destinations{route}"
        response = self.person.api.post(path, fields, content_type="application/json")
        assert response.status_code == status, response.content
        return response.json()

    def mailbox(self, address="alice@example.invalid", **fields):
        return self.post(kind="email", address=address, **fields)

    def webhook(self, receiver, kind="json", **fields):
        scheme = receiver.url.partition(":")[0]
        AllowedHost.objects.get_or_create(host="127.0.0.1", port=receiver.port, scheme=scheme, is_internal=True)
        return self.post(kind=kind, address=receiver.url, **fields)

    def test(self, destination):
        self.post(f"/{destination['id']}/test", 202)
        return self.send()[0]

    def send(self, hurry=False):
        """Returns the deliveries, newest first."""
        if hurry:
            Delivery.objects.update(due=timezone.now())
        sending.scan()
        for destination_id in set(Delivery.objects.values_list("destination", flat=True)):
            sending.send_due(destination_id)
        return self.person.get("notifications/deliveries").json()["items"]


@pytest.fixture
def me(alice, settings):
    settings.PUBLIC_URL = "https://gpu.example.invalid"
    return Subscriber(alice)


@pytest.fixture
def use_mail(settings, monkeypatch):
    """Set the portal up for a server, as staff would."""

    def use(server, **changes):
        for name, value in (server.variables | {f"GPUPORTAL_SMTP_{k}": v for k, v in changes.items()}).items():
            monkeypatch.setenv(name, value)
        settings.SMTP = outward.mail_server()

    return use


@pytest.fixture
def smtp(use_mail):
    with receivers.MailServer() as server:
        use_mail(server)
        yield server


@pytest.fixture
def receiver():
    with receivers.Receiver() as receiver:
        yield receiver


@pytest.fixture
def tls(tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "receiver.pem"))
    return receivers.certify(tmp_path / "receiver.pem")
