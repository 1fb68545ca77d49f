"""The product as people get it."""

import shutil
import subprocess
import sys

import httpx
import pytest

from tests.support import services
from tests.support.site import ROOT

pytestmark = [pytest.mark.once, pytest.mark.slow]


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True, **options).stdout


def check_demo(program, folder):
    port = services.free_port()
    env = {"DRIVETHRU_DATA_DIR": str(folder / "data"), "PATH": "/usr/bin:/bin"}
    with subprocess.Popen(
        [program, "demo", "--port", str(port)], cwd=folder, env=env, stdout=subprocess.PIPE, text=True
    ) as demo:
        try:
            link = next(line for line in demo.stdout if "Buyer at Acme" in line).split()[-1]
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", follow_redirects=True, timeout=30) as browser:
                assert "Order desk" in browser.get(link).text
                assert browser.get("/static/web/site.css").status_code == browser.get("/inbox/").status_code == 200
        finally:
            demo.terminate()


def test_the_wheel_and_a_git_install_run_the_demo_outside_the_checkout(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty")
    pip = [sys.executable, "-m", "pip", "--python", tmp_path / "empty/bin/python"]
    run(*pip, "install", "--no-compile", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"))
    check_demo(tmp_path / "empty/bin/drivethru", tmp_path)

    services.need(shutil.which("git") and (ROOT / ".git").exists(), "Installing from a git URL needs git, and a clone.")
    run(*pip, "uninstall", "--yes", "drivethru")
    run(*pip, "install", "--no-compile", "--no-deps", f"git+{ROOT.as_uri()}")
    check_demo(tmp_path / "empty/bin/drivethru", tmp_path)


PUBLISH_AND_CALL = """
import asyncio, sys
from drivethru.sdk import Agent, RemoteAgent, testing

async def main(site, address, key, owners_key):
    agent = Agent("Light")

    @agent.capability(effect="read")
    def double(number: int) -> dict[str, int]:
        return {"doubled": 2 * number}

    await agent.connect(site, key)
    async with await RemoteAgent.connect(f"{site}/agents/{address}/", token=owners_key) as remote:
        print((await remote.invoke_capability("double", {"number": 21})).data)
    await agent.close()
    try:
        agent.asgi()
    except ImportError as error:
        print(error)

asyncio.run(main(*sys.argv[1:]))
"""


def test_the_light_client_is_small_and_works_from_a_wheel_and_from_a_git_url(world, tmp_path):
    def check_the_client():
        said = run(python, "-c", PUBLISH_AND_CALL, world.site.url, address, key, world.selling.key, **outside)
        assert said.splitlines() == [
            "{'doubled': 42}",
            "This needs more packages. Install drivethru-client with its extra [asgi].",
        ]

    address, python = f"{world.seller}/light", tmp_path / "empty/bin/python"
    outside = {"cwd": tmp_path, "env": {"PATH": "/usr/bin:/bin"}}
    world.change(address, connected=True)
    key = world.as_(address).key
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT / "packaging/client")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty")
    pip = [sys.executable, "-m", "pip", "--python", python]
    run(*pip, "install", "-c", ROOT / "constraints.txt", *tmp_path.glob("*.whl"), **outside | {"env": None})
    [packages] = tmp_path.glob("empty/lib/*/site-packages")
    count, size = len([*packages.glob("*.dist-info")]), sum(each.stat().st_size for each in packages.rglob("*"))
    print(f"The light client installs {count} packages, of {size / 1e6:.0f} MB.")
    assert count <= 30 and size <= 40_000_000
    check_the_client()

    services.need(shutil.which("git") and (ROOT / ".git").exists(), "Installing from a git URL needs git, and a clone.")
    run(*pip, "uninstall", "--yes", "drivethru-client")
    run(*pip, "install", "--no-compile", "--no-deps", f"git+{ROOT.as_uri()}#subdirectory=packaging/client")
    check_the_client()


def test_a_tiny_run_of_the_benchmark_works():
    report = run(sys.executable, "-m", "benchmarks.run", "--tiny", cwd=ROOT)
    assert "| Drive-Thru |" in report
    assert "5 calls at once of 1 s each | all done" in report
    assert "20 to 200 calls" in report
