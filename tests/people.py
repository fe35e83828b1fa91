"""A user with a token and a signed-in test client."""

from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client

from jobs.models import Job
from portal.models import ApiToken, User


def upload(name="train.py", content=b"print('hello')\n"):
    return SimpleUploadedFile(name, content.encode() if isinstance(content, str) else content)


class Person:
    def __init__(self, name, **options):
        self.user = User.objects.create_user(name, **options)
        self.api = Client(headers={"Authorization": f"Bearer {ApiToken.issue(self.user)}"}, enforce_csrf_checks=True)
        self.browser = Client()
        self.browser.force_login(self.user)

    def send(self, route="jobs", **fields):
        fields = {"script": upload(), "cluster": "practice-htcondor", **fields}
        return self.api.post(f"/api/v1/{route}", {name: value for name, value in fields.items() if value is not None})

    def submit(self, **fields):
        response = self.send(**fields)
        assert response.status_code == 201, response.content
        return Job.objects.get(pk=response.json()["id"])

    def refusal(self, status=422, **fields):
        before = Job.objects.count()
        response = self.send(**fields)
        assert (response.status_code, Job.objects.count()) == (status, before), response.content
        return response.json()["detail"]

    def get(self, route):
        return self.api.get(f"/api/v1/{route}")

    def page(self, path):
        response = self.browser.get(path)
        assert response.status_code == 200
        return response.text
