"""docs/interface.md is the promise: all that it lists exists, and all that exists is listed."""

import re

import click

import covey
from covey.main import cli
from harness.fleet import ROOT

PAGE = (ROOT / "docs" / "interface.md").read_text("utf-8")
REMOTE = re.search(r"stands for\s+`(.*?)`", PAGE)[1]


def commands(group=cli, prefix="covey"):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix} {name}")
        else:
            public = [p for p in command.params if not getattr(p, "hidden", False)]
            flags = {flag for p in public for flag in (*p.opts, *p.secondary_opts)}
            yield f"{prefix} {name}", {flag for flag in flags if flag.startswith("--")}


def test_commands_and_flags_are_those_listed():
    rows = re.findall(r"^\| `(covey[a-z ]*[a-z])[^`]*` \| (.*) \|$", PAGE, re.MULTILINE)
    listed = {
        name: set(re.findall(r"--[a-z-]+", flags.replace("remote", REMOTE))) for name, flags in rows
    }
    assert listed == dict(commands())


def test_routes_are_those_listed(demo_fleet):
    paths = demo_fleet.http.get("/openapi.json").json()["paths"]
    served = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    served = {route for route in served if " /v2" not in route and "dashboard" not in route}
    served -= {route for route in served if "/pools/{name}/" in route}  # the page gives their rule
    assert set(re.findall(r"`((?:GET|POST|PUT|DELETE) /[^`]*)`", PAGE)) == served


def test_python_names_are_those_listed():
    listed = re.findall(r"`(\w+)`", PAGE.partition("From `covey`:")[2])
    assert listed == covey.__all__ and all(getattr(covey, name) for name in listed)


PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *ROOT.glob("benchmarks/**/README.md")]


def test_every_link_in_the_docs_leads_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), f"{page}: {path}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]
                assert anchor in anchors, f"{page}: {path}#{anchor}"


def test_every_script_that_the_docs_name_exists():
    named = r"(?<![\w/.])(?:benchmarks|scripts|tests|deploy|docker)/[\w/.-]*\.(?:py|sh|txt|yaml)\b"
    found = {path for page in PAGES for path in re.findall(named, page.read_text("utf-8"))}
    assert found and not [path for path in found if not (ROOT / path).exists()]
