"""The real server in a process of its own, and the real commands beside it."""

import email
import email.policy
import html
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from collections import namedtuple
from contextlib import closing
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import httpx
import psycopg
import yaml
from websockets.sync.client import connect

from tests.support import patient, services
from tests.support.services import until

ROOT = Path(__file__).parents[2]
Ran = namedtuple("Ran", "code out err")


class Client(httpx.Client):
    """REST, as one principal."""

    def __init__(self, site, key):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=f"{site.url}/api/v1", headers=headers, timeout=70, verify=False)
        self.site, self.key = site, key

    def ok(self, method, path, body=None, **more):
        response = self.request(method, path, json=body, **more)
        assert response.is_success, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None

    def refused(self, method, path, body=None, **more):
        """The refusal's code."""
        response = self.request(method, path, json=body, **more)
        assert response.headers["content-type"] == "application/problem+json", response.text
        return response.json()["code"]

    def all(self, path):
        return self.ok("GET", path)["results"]

    def call(self, target, capability=None, arguments=None, *, wait=30, **more):
        body = {"target": target, "capability": capability, "arguments": arguments, "wait": wait, **more}
        return self.ok("POST", "/calls", body)

    def read(self, call):
        return self.ok("GET", f"/calls/{call['id']}")

    def ended(self, call, seconds=40):
        return until(lambda: (now := self.read(call))["finished_at"] and now, seconds)

    def question(self, count=1):
        """The newest open question, once there are that many."""
        return until(lambda: (inbox := self.all("/questions"))[count - 1 :] and inbox[-1])

    def answer(self, question, choice, **more):
        answers = {question["items"][0]["id"]: {"selected": [choice]}}
        return self.ok("POST", f"/questions/{question['id']}/answer", {"answers": answers, **more})

    def socket(self, path="/ws/v1/events"):
        return connect(self.site.url.replace("http", "ws") + path, additional_headers=self.headers.copy().items())


class Pages(httpx.Client):
    def hidden(self, path):
        """Opens the page, and returns its hidden fields."""
        found = re.findall(r'<input type="hidden" name="([\w:-]+)" value="([^"]*)"', self.get(path).text)
        return {name: html.unescape(value) for name, value in found if name != "next"}

    def submit(self, path, **fields):
        return self.post(path, data=self.hidden(path) | fields)


@cache
def _migrated_postgres():
    url = services.shared_postgres().new_database()
    with TemporaryDirectory() as folder:
        Site(folder, DATABASE_URL=url).close()
    with psycopg.connect(url) as database:
        database.execute("DELETE FROM accounts_canary")  # So that a copy may have any secret key.
    return url.rpartition("/")[2]


class Site:
    def __init__(self, folder, *, template=None, port=None, module="marketplace", **settings):
        """`settings` are environment variables: `MAX_DEPTH=3` sets DRIVETHRU_MAX_DEPTH, and `…_URL` stands as it is."""
        self.folder, self.port = Path(folder), port or services.free_port()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.url = f"http://127.0.0.1:{self.port}"
        self.process = self._commands = None
        self.module = module
        self.others, self.casts = [], {}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("DRIVETHRU_", "DJANGO_", "DATABASE_"))}
        own = {"DATA_DIR": self.folder / "data", "LOCAL_URL": self.url, "EMAIL_URL": f"filemail:///{self.folder}/mail"}
        own["SEARCH_MODEL"] = "none"
        if copied := services.ON_POSTGRES and "DATABASE_URL" not in settings:
            own["DATABASE_URL"] = services.shared_postgres().new_database(_migrated_postgres())
        plain = ("DATABASE_URL", "REDIS_URL", "EMAIL_URL")
        self.env = inherited | {k if k in plain else f"DRIVETHRU_{k}": str(v) for k, v in (own | settings).items()}
        if settings.get("DATABASE_URL"):
            self.command("migrate")
        elif template and not copied:
            shutil.copytree(template, self.folder / "data")

    def spawn(self, *args):
        with open(self.folder / "log", "a") as log:
            command = [sys.executable, "-m", self.module, *map(str, args)]
            process = subprocess.Popen(command, env=self.env, cwd=ROOT, stdout=log, stderr=log)
        self.others.append(process)
        return process

    def start(self, command="serve"):
        self.process = self.spawn(command, "--port", self.port)

        def is_ready():
            assert self.process.poll() is None, self.log()
            return services.listens(self.port) and patient.get(f"{self.url}/readyz", timeout=120).is_success

        until(is_ready, 120)
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.kill()
        self.start()

    def close(self):
        for process in filter(None, [*self.others, self._commands]):
            process.kill()
            process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def run(self, *args, env=None):
        """A `drivethru` command, whatever its outcome."""
        if self._commands is None:
            command, pipe = [sys.executable, "-m", "tests.support.commands"], subprocess.PIPE
            self._commands = subprocess.Popen(command, env=self.env, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
        print(json.dumps([list(map(str, args)), env]), file=self._commands.stdin, flush=True)
        return Ran(*json.loads(self._commands.stdout.readline()))

    def command(self, *args):
        ran = self.run(*args)
        assert ran.code == 0, ran.err
        return ran.out

    def execute(self, sql):
        """Runs a statement on the site's own database, and returns any rows."""
        url = self.env.get("DATABASE_URL")
        with closing(psycopg.connect(url) if url else sqlite3.connect(self.folder / "data/db.sqlite3", 30)) as database:
            cursor = database.execute(sql)
            rows = cursor.fetchall() if cursor.description else []
            database.commit()
        return rows

    def manifest(self, *organizations):
        path = self.folder / f"{uuid4().hex}.yaml"
        path.write_text(yaml.safe_dump({"organizations": list(organizations)}, sort_keys=False))
        return path

    def apply(self, *organizations, prune=False, accept=False, keep=False):
        """Each is an organization's entry in a manifest."""
        flags = {"--prune": prune, "--accept-changes": accept, "--keep": keep}
        return self.command("apply", self.manifest(*organizations), *(flag for flag, given in flags.items() if given))

    def client(self, principal=None):
        """REST as `org/agent` or `org/email`, or as nobody."""
        return Client(self, principal and self.command("key", "create", principal).strip())

    def login_url(self, address):
        return self.url + "/login/" + self.command("login-link", address).strip().partition("/login/")[2]

    def signed_in(self, address):
        """A person's pages, without a browser."""
        pages = Pages(base_url=self.url, timeout=60, verify=False)
        pages.get(self.login_url(address))
        return pages

    def mail(self, to):
        """The emails sent to that address so far, oldest first. A Message-ID starts with the time, to 10 ms."""
        files = sorted(self.folder.glob("mail/*"), key=lambda each: each.stat().st_mtime_ns)
        texts = [each for file in files for each in file.read_bytes().split(b"\n" + b"-" * 79 + b"\n") if each.strip()]
        letters = [email.message_from_bytes(each, policy=email.policy.default) for each in texts]
        theirs = [letter for letter in letters if letter["To"] == to]
        return sorted(theirs, key=lambda each: str(each["Message-ID"]).strip().partition(".")[0])
