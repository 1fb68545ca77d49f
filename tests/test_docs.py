"""The manual's snippets run: manifests are applied, and programs and commands are run against the demo."""

import inspect
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import FunctionType

import pytest
import yaml
from mcp.server import MCPServer

from delegation.hosted.evals import Suite
from drivethru import sdk
from marketplace.manifest.spec import AgentChanges
from tests.support import patient
from tests.support.models import ScriptedModel
from tests.support.services import free_port, listens, until
from tests.support.site import ROOT

pytestmark = pytest.mark.once
_MEMBERS = (FunctionType, property, classmethod)
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]

TUTORIALS = sorted(ROOT.glob("docs/tutorials/*.md"))


def blocks(language, pages=PAGES):
    return [code for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


def demo_said(site):
    return "DRIVETHRU_DATA_DIR=" in site.log() and site.log()


def test_the_snippets_run_against_the_demo(new_site, shop, upstreams, tmp_path):
    site = new_site().start("demo")
    [site.env["DRIVETHRU_DATA_DIR"]] = re.findall(r"DRIVETHRU_DATA_DIR=(\S+)", until(lambda: demo_said(site)))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"SITE": site.url, "DRIVETHRU_KEY": site.client("acme/buyer@acme.example").key, "PATH": path}

    def output(*command):
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout

    programs = [tmp_path / f"snippet{number}.py" for number in range(len(blocks("python")))]
    for program, code in zip(programs, blocks("python"), strict=True):
        program.write_text(code)
        assert ("5 hard hats cost USD 107.25" in output(sys.executable, program)) == ("print(" in code), code
    (config := tmp_path / "mypy.ini").write_text(
        f"[mypy]\nstrict = True\nmypy_path = {ROOT}\nfollow_imports = silent\n"
    )
    output("mypy", "--config-file", config, "--cache-dir", tmp_path / "cache", *programs)
    for code in blocks("sh", PAGES[2:]):
        assert "5 hard hats cost USD 107.25" in output("bash", "-ec", code), code
    manifests = [code for code in blocks("yaml") if code.startswith("organizations:")]
    urls = {
        "AGENT_URL": shop.url,
        "MCP_URL": upstreams.mcp(MCPServer("stock")),
        "LLM_URL": ScriptedModel(upstreams, []).url,
    }
    for code in manifests:
        (manifest := tmp_path / "manifest.yaml").write_text(code)
        for command in ("validate", "apply"):
            ran = site.run(command, manifest, env=urls)
            assert ran.code == 0, ran.err
    assert manifests and programs


def test_the_readmes_commands_publish_an_agent(shop, upstreams, tmp_path):
    (tmp_path / "shop.yaml").write_text(blocks("yaml")[0])
    (tmp_path / ".venv").symlink_to(sys.prefix)
    port, urls = free_port(), {"AGENT_URL": shop.url, "MCP_URL": upstreams.mcp(MCPServer("stock"))}
    env = {"PATH": os.environ["PATH"], "DRIVETHRU_DATA_DIR": str(tmp_path / "data"), **urls}
    [commands] = [code for code in blocks("sh", PAGES[:1]) if "drivethru serve" in code]
    script = commands.replace("drivethru serve", f"exec drivethru serve --port {port}")  # Port 8000 may be taken.
    with subprocess.Popen(["bash", "-ec", script], cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as shell:
        try:
            link = next(line for line in shell.stdout if "/login/" in line).strip()
            until(lambda: listens(port), 60)
            page = patient.get(f"http://127.0.0.1:{port}{link[link.index('/login/') :]}", follow_redirects=True)
            assert "you@shop.example" in page.text
            assert patient.get(f"http://127.0.0.1:{port}/agents/shop/desk/.well-known/agent-card.json").json()["skills"]
        finally:
            shell.kill()


@pytest.mark.slow
@pytest.mark.parametrize("page", TUTORIALS, ids=lambda page: page.stem)
def test_a_tutorials_commands_print_what_it_shows(page, tmp_path):
    """A block of text has parts of what the commands before it print, spaces aside."""
    steps = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", page.read_text(), re.DOTALL)
    script = "echo NEXT-STEP\n".join(code for code, _ in steps).replace("8000", str(free_port()))
    env = {"PATH": os.environ["PATH"], "TMPDIR": str(tmp_path), "DRIVETHRU_SEARCH_MODEL": "none"}
    with (tmp_path / "out").open("w") as out:
        shell = subprocess.Popen(["bash", "-ec", script], cwd=ROOT, env=env, stdout=out, stderr=out, process_group=0)
    try:
        assert shell.wait(300) == 0, (tmp_path / "out").read_text()
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    for (_, shown), printed in zip(steps, (tmp_path / "out").read_text().split("NEXT-STEP"), strict=True):
        assert [line for line in shown.splitlines() if line.replace(" ", "") not in printed.replace(" ", "")] == [], (
            printed
        )


def test_the_reference_has_each_methods_parameters():
    for name, section in re.findall(
        r"## (\w+)\n(.*?)(?=\n## )", (ROOT / "docs/python-reference.md").read_text(), re.DOTALL
    ):
        shown = {method: re.findall(r"\w+", given) for method, given in re.findall(r"`([a-z_]+)\(([^`]*)\)`", section)}
        owner = getattr(sdk, name)
        for method in (each for each, value in vars(owner).items() if isinstance(value, (FunctionType, classmethod))):
            taken = [each for each in inspect.signature(getattr(owner, method)).parameters if each != "self"]
            assert method.startswith("_") or shown[method] == taken, f"{name}.{method}"


def test_troubleshooting_quotes_real_messages():
    folders = ("accounts", "delegation", "drivethru", "marketplace", "templates")
    source = "".join(
        file.read_text() for each in folders for kind in ("py", "html") for file in (ROOT / each).rglob(f"*.{kind}")
    )
    quoted = re.findall(r"“(.*?)”", (ROOT / "docs/troubleshooting.md").read_text())
    assert quoted and [each for each in quoted if each not in source] == []


def test_every_make_target_that_is_named_exists():
    named = {name for page in PAGES for name in re.findall(r"(?m)(?:^|`)make ([a-z-]+)", page.read_text())}
    assert {"demo", "test"} <= named <= set(re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text()))


@pytest.mark.parametrize("code", [code for code in blocks("yaml") if not code.startswith("organizations:")])
def test_each_fragment_of_yaml_is_valid(code):
    keys = yaml.safe_load(re.sub(r"\$\{\w+\}", "https://hooks.example/x", code))
    assert (Suite if "cases" in keys else AgentChanges).model_validate(keys).model_fields_set == keys.keys()


def test_the_python_page_names_all_that_is_public():
    page = (ROOT / "docs/python.md").read_text()
    for name in sdk.__all__:
        own = [each for each, value in vars(getattr(sdk, name)).items() if isinstance(value, _MEMBERS)]
        public = [name, *(each for each in own if name != "Answers" and not each.startswith(("_", "model_")))]
        assert [each for each in public if not re.search(rf"[`.@ ]{each}\b", page)] == []


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES + TUTORIALS for link in re.findall(r"\]\(([^):]+)\)", page.read_text())]
    for page, link in links:
        name, _, anchor = link.partition("#")
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (name or page.name)).read_text(errors="replace"), re.MULTILINE
        )
        assert anchor in ["", *(each.lower().replace(" ", "-").replace("'", "") for each in headings)], link
    assert links
