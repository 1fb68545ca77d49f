"""The real settings, on a throwaway data folder. TEST_DATABASE=postgres runs everything on a throwaway PostgreSQL."""

import atexit
import os
import shutil
import tempfile

from tests.support import services

for _name in [name for name in os.environ if name.startswith("DRIVETHRU_")] + [
    "DATABASE_URL",
    "REDIS_URL",
    "EMAIL_URL",
]:
    os.environ.pop(_name, None)
os.environ["DRIVETHRU_DATA_DIR"] = tempfile.mkdtemp(prefix="drivethru-tests-")
atexit.register(shutil.rmtree, os.environ["DRIVETHRU_DATA_DIR"], ignore_errors=True)
os.environ["DRIVETHRU_SEARCH_MODEL"] = "none"
# Playwright's own event loop would make Django refuse the tests' queries.
os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "1"
if services.ON_POSTGRES:
    os.environ["DATABASE_URL"] = services.shared_postgres().url("postgres")

from marketplace.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
SERVESTATIC_USE_FINDERS = SERVESTATIC_USE_STATIC_ROOT = False  # Otherwise each test client would list every file.
