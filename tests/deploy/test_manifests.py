"""The compose file and the Kubernetes manifests, through their own tools."""

import json
import re
import shutil
import subprocess

import click
import pytest

from covey.main import cli
from harness.fleet import ROOT

DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()


def run(program, *arguments):
    path = shutil.which(program) or pytest.skip(f"{program} is not installed")
    done = subprocess.run([path, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_every_variable_in_a_deployed_file_is_an_option():
    commands = [cli.get_command(click.Context(cli), name) for name in ("serve", "agent")]
    known = {parameter.envvar for command in commands for parameter in command.params}
    files = [*ROOT.glob("deploy/**/*.*"), *ROOT.glob("edge_agent/**/*.service")]
    text = "".join(p.read_text() for p in [*files, ROOT / "docker" / "compose.yaml"]) + DOCKERFILE
    used = set(re.findall(r"COVEY_[A-Z_]+", text))
    assert "COVEY_JOIN_FILE" in used and used <= known


def test_the_compose_file_builds_stages_that_exist_and_keeps_the_state_from_agents():
    file = ROOT / "docker" / "compose.yaml"
    services = json.loads(run("docker-compose", "-f", file, "config", "--format=json"))["services"]
    for name in ("coordinator", "agent"):
        assert f" AS {services[name]['build']['target']}\n" in DOCKERFILE
    assert [(v["source"], v["read_only"]) for v in services["agent"]["volumes"]] == [("join", True)]


@pytest.mark.parametrize("overlay", ["base", "standby", "jetson"])
def test_the_manifests_fit_the_kubernetes_schemas(overlay):
    schemas, yaml = pytest.importorskip("kubernetes_validate"), pytest.importorskip("yaml")
    built = run("kubectl", "kustomize", ROOT / "deploy" / "kubernetes" / overlay)
    resources = list(yaml.safe_load_all(built))
    for resource in resources:
        schemas.validate(resource, schemas.utils.latest_version(), strict=True)
    workloads = [r["spec"] for r in resources if r["kind"] in ("DaemonSet", "StatefulSet")]
    assert workloads
    for workload in workloads:
        pod, labels = workload["template"]["spec"], workload["template"]["metadata"]["labels"]
        assert workload["selector"]["matchLabels"].items() <= labels.items()
        assert pod["enableServiceLinks"] is False and pod["securityContext"]["runAsNonRoot"]
        for container in pod["containers"]:
            assert container["readinessProbe"] and container["resources"]["limits"]["memory"]
