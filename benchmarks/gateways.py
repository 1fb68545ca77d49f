"""Each gateway, started in front of the same upstream with authentication on."""

import glob
import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from benchmarks.processes import ROOT, Group, free_port, wait_for

DRIVETHRU = [sys.executable, "-m", "marketplace"]
_UNLIMITED = {f"DRIVETHRU_{name}": "10000000" for name in ("MAX_RUNNING_CALLS", "MAX_OPEN_CALLS", "CALLS_PER_MINUTE")}
_PEERS = {"litellm": ["litellm[proxy]", "a2a-sdk"], "contextforge": ["mcp-contextforge-gateway", "psycopg[binary]"]}


@dataclass
class Gateway:
    url: str
    key: str
    a2a: str
    mcp: str = ""
    tool: str = "echo"
    started_at: float = 0
    env: dict[str, str] = field(default_factory=dict)
    person_key: str = ""


def upstream(group: Group) -> Gateway:
    port = free_port()
    wait_for(port, group.spawn([sys.executable, "-m", "benchmarks.upstream", port]))
    return Gateway(f"http://127.0.0.1:{port}", "none", "/a2a", "/mcp")


def postgres(group: Group) -> str:
    found = shutil.which("postgres") or max(glob.glob("/usr/lib/postgresql/*/bin/postgres"))
    data, port, user = group.folder / "postgres", free_port(), "postgres" if os.geteuid() == 0 else None
    data.mkdir()
    if user:
        shutil.chown(data, user)
    initdb = [str(Path(found).with_name("initdb")), "-D", str(data), "-U", "postgres", "-A", "trust", "-E", "UTF8"]
    subprocess.run(initdb, user=user, cwd=data, check=True, capture_output=True)
    wait_for(port, group.spawn([found, "-D", data, "-p", port, "-h", "127.0.0.1", "-k", data], user=user, cwd=data))
    time.sleep(1)
    return f"postgresql://postgres@127.0.0.1:{port}/postgres"


def _prepare(group: Group, echo: Gateway, env: dict[str, str]) -> Gateway:
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    env = env | _UNLIMITED | {"DRIVETHRU_DATA_DIR": str(group.folder / "data"), "DRIVETHRU_LOCAL_URL": url}
    env |= {"EMAIL_URL": "dummymail://", "DRIVETHRU_EMAIL_AFTER_SECONDS": "86400"}
    runtime = {"a2a": {"url": echo.url, "caller_note": False}}
    desk = {"slug": "echo", **runtime, "mcp_servers": [{"name": "m", "url": f"{echo.url}/mcp", "prefix": ""}]}
    hops = [{"slug": f"hop{n}", **runtime, "connections": [{"agent": f"hop{n - 1}"}] * (n > 1)} for n in range(1, 9)]
    bot = {"slug": "bot", "bindings": [{"drive_thru": "seller/echo", "capabilities": ["chat", "echo"]}]}
    organizations = [
        {
            "slug": "seller",
            "members": [{"email": "owner@seller.example", "role": "owner"}],
            "agents": [desk | {"drive_thru": {"capabilities": ["chat", "echo"]}}],
        },
        {
            "slug": "bench",
            "members": [{"email": "owner@bench.example", "role": "owner"}],
            "agents": [bot | {"hold_seconds": 86_400}, *hops, {"slug": "idle"}],
        },
    ]
    (manifest := group.folder / "manifest.yaml").write_text(json.dumps({"organizations": organizations}))
    gateway = Gateway(url, "", "/agents/seller/echo/a2a", "/agents/seller/echo/mcp", env=env)
    command(gateway, "migrate")
    command(gateway, "apply", str(manifest))
    gateway.key, gateway.person_key = command(
        gateway, "key", "create", "bench/bot", "bench/owner@bench.example"
    ).split()
    return gateway


def command(gateway: Gateway, *args: str) -> str:
    return subprocess.check_output([*DRIVETHRU, *args], env=os.environ | gateway.env, text=True, cwd=ROOT)


def execute(gateway: Gateway, code: str) -> None:
    """Runs Python on the site's own models."""
    script = f"from marketplace.cli import setup; setup.load_django(){code}"
    subprocess.run([sys.executable, "-c", script], env=os.environ | gateway.env, cwd=ROOT, check=True)


def _port(gateway: Gateway) -> int:
    return int(gateway.url.rpartition(":")[2])


def ours(group: Group, echo: Gateway, *, on_postgres: bool = False, workers: int = 0) -> Gateway:
    env = {"DATABASE_URL": postgres(group)} if on_postgres or workers else {}
    if workers:
        port = free_port()
        wait_for(port, group.spawn(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]))
        env |= {"REDIS_URL": f"redis://127.0.0.1:{port}", "DRIVETHRU_SECRET_KEY": secrets.token_hex()}
    gateway = _prepare(group, echo, env)
    for number in range(workers):
        group.spawn([*DRIVETHRU, "worker", *["--beat"] * (number == 0)], gateway.env)
    gateway.started_at = time.monotonic()
    wait_for(_port(gateway), group.spawn([*DRIVETHRU, "serve", "--port", _port(gateway)], gateway.env))
    return gateway


def floor(group: Group, echo: Gateway) -> Gateway:
    gateway = _prepare(group, echo, {"UPSTREAM": echo.url})
    gateway.mcp, gateway.started_at = "", time.monotonic()
    daphne = [sys.executable, "-m", "daphne", "-v", 0, "-p", _port(gateway), "benchmarks.floor:application"]
    wait_for(_port(gateway), group.spawn(daphne, gateway.env))
    return gateway


def _installed(name: str) -> Path:
    programs = ROOT / ".bench" / name / "bin"
    if not (programs / "uvicorn").exists():
        # ContextForge's newest releases need Python 3.12, which ours does not.
        python = os.environ.get(f"{name.upper()}_PYTHON", sys.executable)
        subprocess.run([python, "-m", "venv", programs.parent], check=True)
        subprocess.run([programs / "pip", "install", "--quiet", *_PEERS[name]], check=True)
    return programs


def litellm(group: Group, echo: Gateway) -> Gateway:
    programs, port, key = _installed("litellm"), free_port(), f"sk-{secrets.token_hex()}"
    card = {"name": "echo", "url": f"{echo.url}/a2a", "protocolVersion": "0.3"}
    config = {
        "agents": [{"agent_name": "echo", "agent_card_params": card}],
        "mcp_servers": {"m": {"url": f"{echo.url}/mcp", "transport": "http"}},
        "general_settings": {"master_key": key},
    }
    (path := group.folder / "config.yaml").write_text(json.dumps(config))
    local = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {f"LITELLM_LOCAL_{name}": "True" for name in local}
    env |= {"LITELLM_MODE": "PRODUCTION", "LITELLM_TELEMETRY_DISABLED": "true", "HF_HUB_OFFLINE": "1"}
    started_at, serve = (
        time.monotonic(),
        [programs / "litellm", "--config", path, "--host", "127.0.0.1", "--port", port],
    )
    wait_for(port, group.spawn(serve, env | {"LITELLM_LOG": "ERROR"}, cwd=group.folder))
    return Gateway(f"http://127.0.0.1:{port}", key, "/a2a/echo", "/mcp/", "m-echo", started_at)


def contextforge(group: Group, echo: Gateway) -> Gateway:
    programs, port = _installed("contextforge"), free_port()
    database = postgres(group).replace("postgresql:", "postgresql+psycopg:")
    off = ["RATE_LIMITING_ENABLED", "MCPGATEWAY_CATALOG_ENABLED", "MCPGATEWAY_CATALOG_AUTO_HEALTH_CHECK", "DCR_ENABLED"]
    off += ["OTEL_ENABLE_OBSERVABILITY", "CPEX_CONTROL_TELEMETRY_ENABLED", "OAUTH_DISCOVERY_ENABLED"]
    made_up = [
        "JWT_SECRET_KEY",
        "AUTH_ENCRYPTION_SECRET",
        "PLATFORM_ADMIN_PASSWORD",
        "BASIC_AUTH_PASSWORD",
        "DEFAULT_USER_PASSWORD",
    ]
    env = dict.fromkeys(off, "false") | {name: f"Aa1!{secrets.token_urlsafe(40)}" for name in made_up}
    env |= {"SSRF_ALLOW_LOCALHOST": "true", "DATABASE_URL": database, "LOG_LEVEL": "ERROR"}
    serve = [programs / "uvicorn", "mcpgateway.main:app", "--port", port, "--no-access-log"]
    wait_for(port, first := group.spawn(serve, env, cwd=group.folder))
    mint = [str(programs / "python"), "-m", "mcpgateway.utils.create_jwt_token", "--username", "admin@example.com"]
    mint += ["--admin", "--exp", "600", "--secret", env["JWT_SECRET_KEY"]]
    key = subprocess.run(mint, env=os.environ | env, cwd=group.folder, capture_output=True, text=True).stdout.split()[
        -1
    ]
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}, timeout=60
    ) as api:
        agent = {"name": "echo", "endpoint_url": f"{echo.url}/a2a", "agent_type": "jsonrpc", "protocol_version": "0.3"}
        api.post("/a2a", json={"agent": agent, "visibility": "public"}).raise_for_status()
        api.post(
            "/gateways", json={"name": "m", "url": f"{echo.url}/mcp", "transport": "STREAMABLEHTTP"}
        ).raise_for_status()
    first.terminate()  # Its start is timed once it is set up, as ours is.
    first.wait()
    group.pids.remove(first.pid)
    started_at = time.monotonic()
    wait_for(port, group.spawn(serve, env, cwd=group.folder))
    return Gateway(f"http://127.0.0.1:{port}", key, "/a2a/echo/jsonrpc", "/mcp/", "m-echo", started_at)
