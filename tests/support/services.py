"""Throwaway PostgreSQL and Redis servers on loopback, from the programs that are installed."""

import atexit
import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from functools import cache
from uuid import uuid4

ON_POSTGRES = os.environ.get("TEST_DATABASE") == "postgres"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def until(condition, seconds=30, every=0.05):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still not true after {seconds} seconds"
        time.sleep(every)
        every = max(every, min(every * 1.2, 0.2))  # Asking costs the CPU that the awaited work needs.
    return value


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def postgres_programs():
    found = [shutil.which("pg_ctl"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), reverse=True)]
    return next((os.path.dirname(each) for each in found if each), None)


def need(program, advice):
    """Skips a test whose program is missing. CI installs them all, so there it fails instead."""
    import pytest

    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    return program


class Postgres:
    def __init__(self):
        self.programs, self.port = postgres_programs(), free_port()
        self.folder = tempfile.mkdtemp(prefix="drivethru-pg-")
        self.user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *args, check=True):
        command = [f"{self.programs}/{program}", "-D", self.folder, *args]
        subprocess.run(command, user=self.user, cwd=self.folder, check=check, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync=off -c max_connections=300"
        self._run("pg_ctl", "-w", "-o", options, "-l", f"{self.folder}/log", "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "immediate", "stop", check=False)

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url(self, database):
        return f"postgres://postgres@127.0.0.1:{self.port}/{database}"

    def new_database(self, template="template1"):
        import psycopg

        name = f"site_{uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)


@cache
def shared_postgres():
    need(postgres_programs(), "Install PostgreSQL (on Debian: apt-get install postgresql).")
    server = Postgres()
    atexit.register(server.remove)
    return server


class Redis:
    def __init__(self):
        self.program = need(shutil.which("redis-server"), "Install Redis (on Debian: apt-get install redis-server).")
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self.start()

    def start(self):
        command = [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        until(lambda: listens(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


class Caddy:
    """The proxy as `compose.yaml` starts it, with the shipped Caddyfile, but on loopback and over plain HTTP."""

    def __init__(self, root, folder, public_url, ports):
        import yaml

        need(shutil.which("caddy"), "Install Caddy (on Debian: apt-get install caddy).")
        local = "{\n admin off\n default_bind 127.0.0.1\n}\n"
        (folder / "Caddyfile").write_text(local + (root / "Caddyfile").read_text())
        proxy = yaml.safe_load((root / "compose.yaml").read_text())["services"]["proxy"]
        *shell, script = proxy["command"]
        script = script.replace("$$", "$").replace("/etc/caddy", str(folder))
        env = {"DRIVETHRU_PUBLIC_URL": public_url, "WEB": " ".join(f"127.0.0.1:{each}" for each in ports)}
        env |= {"HOME": str(folder), "PATH": os.environ["PATH"]}
        self.process = subprocess.Popen([*shell, script], env=env, stderr=subprocess.DEVNULL)
        until(lambda: listens(int(public_url.rstrip("/").rpartition(":")[2])))


class Pooler:
    """pgbouncer in transaction mode, in front of a `Postgres`."""

    def __init__(self, postgres):
        program = need(shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin"), "Install pgbouncer.")
        self.port, settings = free_port(), f"{postgres.folder}/pgbouncer.ini"
        with open(settings, "w") as file:
            file.write(f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=postgres\n[pgbouncer]\n")
            file.write(f"listen_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\nauth_type = any\n")
            file.write("pool_mode = transaction\nserver_round_robin = 1\ndefault_pool_size = 6\n")
        self.process = subprocess.Popen([program, "-q", settings], user=postgres.user, cwd=postgres.folder)
        until(lambda: listens(self.port))


if __name__ == "__main__":
    raise SystemExit(
        0 if postgres_programs() else "Skipped the run on PostgreSQL. Install it: apt-get install postgresql"
    )
