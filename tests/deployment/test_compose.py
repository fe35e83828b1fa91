"""What the compose file, the Dockerfile and the proxy's configuration say."""

import json
import re
import subprocess
import tomllib

import pytest

from tests import programs
from tests.deployment import compose
from tests.stack.harness import ROOT

pytestmark = pytest.mark.slow
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PORTAL = ("web", "worker", "beat")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    variables = compose.filled(GPUPORTAL_MAX_UPLOAD_MB="64", GPUPORTAL_WORKER_REPLICAS="5")
    return compose.config(tmp_path_factory.mktemp("project"), variables)


@pytest.mark.parametrize("missing", [*compose.SECRETS, "GPUPORTAL_DOMAIN"])
def test_it_is_refused_without_each_secret_and_the_host_name(tmp_path, missing):
    ran = compose.run_config(tmp_path, {name: value for name, value in compose.filled().items() if name != missing})
    assert ran.returncode != 0 and missing in ran.stderr
    assert ("openssl rand" if missing in compose.SECRETS else "host name") in ran.stderr


def test_every_service_is_checked_confined_and_not_root(project):
    assert project["services"].keys() == {*PORTAL, "proxy", "postgres", "redis"}
    for service in project["services"].values():
        assert re.fullmatch(r"[1-9]\d*:[1-9]\d*", service["user"])
        assert service["healthcheck"]["test"][0] in ("CMD", "CMD-SHELL")
        assert (service["read_only"], service["cap_drop"], service["restart"]) == (True, ["ALL"], "unless-stopped")
        assert service["security_opt"] == ["no-new-privileges:true"]
        assert {each["condition"] for each in service.get("depends_on", {}).values()} <= {"service_healthy"}
    assert {project["services"][name]["user"] for name in PORTAL} == {*re.findall(r"^USER (.+)", DOCKERFILE, re.M)}


def test_only_the_proxy_is_published_and_it_has_no_secret_and_no_way_to_the_data(project):
    services = project["services"]
    assert [name for name, service in services.items() if service.get("ports")] == ["proxy"]
    assert services["proxy"]["environment"].keys() == {"GPUPORTAL_DOMAIN", "GPUPORTAL_CERTIFICATE"}
    assert [*services["postgres"]["networks"], *services["redis"]["networks"]] == ["back", "back"]
    assert project["networks"]["back"]["internal"] and "back" not in services["proxy"]["networks"]
    assert all(services[name]["networks"].keys() > {"back"} for name in ("web", "worker"))  # for OIDC, S3 and SSH


def test_images_are_pinned_and_the_dump_programs_match_the_server(project):
    images = [service["image"] for service in project["services"].values() if "build" not in service]
    for image in [*images, *re.findall(r"^FROM (\S+)", DOCKERFILE, re.M)]:
        assert re.match(r"postgres:\d+\.\d+-|\w+:\d+\.\d+\.\d+-", image), image
    major = re.match(r"postgres:(\d+)", project["services"]["postgres"]["image"])[1]
    assert f"postgresql-client-{major} " in DOCKERFILE


def test_all_that_must_last_is_on_a_volume(project):
    def mounted(name):
        return {each["target"]: each["source"] for each in project["services"][name]["volumes"]}

    assert {mounted(name)[project["services"][name]["environment"]["GPUPORTAL_HOME"]] for name in PORTAL} == {"data"}
    kept = [mounted("web")["/backups"], mounted("postgres")["/var/lib/postgresql/data"], mounted("proxy")["/data"]]
    assert {"data", *kept} == project["volumes"].keys()


def test_any_setting_reaches_the_portal(project):
    services = project["services"]
    assert {services[name]["environment"]["GPUPORTAL_MAX_UPLOAD_MB"] for name in PORTAL} == {"64"}
    assert {services[name]["environment"]["GPUPORTAL_DEPLOYED"] for name in PORTAL} == {"1"}
    assert services["worker"]["deploy"]["replicas"] == 5


def test_the_image_is_given_what_the_wheel_needs_and_no_more():
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "constraints.txt", pyproject["project"]["readme"]}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert {rule[1:] for rule in rules if rule.startswith("!")} == {
        *needed,
        *wheel["packages"],
        *wheel["force-include"],
    }


def test_by_default_the_proxy_gets_its_own_certificate(project):
    """Only translated, since running it would contact a certificate authority."""
    command = [programs.deployment() / "caddy", "adapt", "--config", ROOT / "deploy/Caddyfile"]
    environment = project["services"]["proxy"]["environment"]
    apps = json.loads(subprocess.run(command, env=environment, capture_output=True, check=True).stdout)["apps"]
    (public,) = [server for server in apps["http"]["servers"].values() if server["listen"] == [":443"]]
    assert public["routes"][0]["match"] == [{"host": ["gpu.example.invalid"]}]
    assert "automatic_https" not in public and "certificates" not in apps.get("tls", {})
