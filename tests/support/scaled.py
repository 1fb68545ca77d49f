"""The scaled-out mode on this machine. As a script, it runs until Ctrl-C and then throws its data away."""

import secrets
import signal
import sys
import tempfile
from contextlib import suppress

from tests.support import patient, services
from tests.support.site import Site


class Cluster:
    """PostgreSQL, Redis, two web processes and some workers. `site` is the first web process."""

    def __init__(self, make_site, workers=1, port=None, **settings):
        services.need(services.postgres_programs(), "Install PostgreSQL (on Debian: apt-get install postgresql).")
        self.redis, self.postgres = services.Redis(), services.Postgres()
        shared = {"DATABASE_URL": self.postgres.new_database(), "REDIS_URL": self.redis.url}
        self.site = make_site(**shared, SECRET_KEY=secrets.token_urlsafe(50), port=port, **settings)
        self.second_port = services.free_port()
        self.second_url = f"http://127.0.0.1:{self.second_port}"
        self.start_second()
        self.workers = [self.site.spawn("worker", "--beat") for _ in range(workers)]
        self.site.start()
        self.wait_for_second()

    def start_second(self):
        self.second = self.site.spawn("serve", "--port", self.second_port)

    def wait_for_second(self):
        services.until(lambda: services.listens(self.second_port) and patient.get(f"{self.second_url}/healthz"))

    def restart(self):
        for process in (self.second, *self.workers):
            process.kill()
            process.wait()
        self.site.execute("DELETE FROM delegation_process")
        self.start_second()
        self.workers = [self.site.spawn("worker", "--beat") for _ in self.workers]
        self.site.restart()
        self.wait_for_second()
        self.wait_for_workers()

    def wait_for_workers(self):
        asked = "SELECT 1 FROM delegation_process WHERE role = 'worker' AND seen_at > now() - interval '6 seconds'"
        services.until(lambda: len(self.site.execute(asked)) >= len(self.workers), 90)

    def close(self):
        self.site.close()
        self.redis.stop()
        self.postgres.remove()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(lambda **settings: Site(folder, **settings), port=int(sys.argv[1]))
        try:
            print(f"Serving at {cluster.site.url} and {cluster.second_url}, with one worker. The log is {folder}/log.")
            print("To run commands against it:")
            for name in ("DATABASE_URL", "REDIS_URL", "DRIVETHRU_SECRET_KEY"):
                print(f"  export {name}={cluster.site.env[name]}", flush=True)
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):
                signal.pause()
        finally:
            cluster.close()
