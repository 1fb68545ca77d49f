"""Reads the site's settings from the environment. `docs/running.md` lists every setting."""

import os
import secrets
from contextlib import suppress
from importlib.metadata import entry_points
from ipaddress import ip_network
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured

from marketplace.data_folder import data_folder

_HERE = Path(__file__).parent


def _text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def _number(name: str, default: float, *, least: float = 1) -> Any:
    text = _text(f"DRIVETHRU_{name}", str(default))
    try:
        if least <= (number := type(default)(text)) < float("inf"):
            return number
    except ValueError:
        pass
    kind = "a whole number" if isinstance(default, int) else "a number"
    raise ImproperlyConfigured(f"DRIVETHRU_{name} is '{text}'. Set it to {kind} of at least {least:g}.")


def _choice(name: str, *choices: str) -> str:
    if (text := _text(f"DRIVETHRU_{name}", choices[0]).lower()) not in choices:
        raise ImproperlyConfigured(f"DRIVETHRU_{name} is '{text}'. Set it to one of: {', '.join(choices)}.")
    return text


def _url(name: str, example: str, *schemes: str) -> str:
    text = _text(name)
    try:
        if not text or (urlsplit(text).scheme in schemes and "://" in text and urlsplit(text).port != 0):
            return text
    except ValueError:
        pass
    raise ImproperlyConfigured(f"{name} is not a URL that can be used. Write it like {example}.")


def _host_and_port(name: str, usual_port: int) -> tuple[str, int] | None:
    if not (text := _text(name)):
        return None
    with suppress(ValueError):
        if (parts := urlsplit(f"//{text}")).hostname and not parts.path:
            return parts.hostname, parts.port or usual_port
    raise ImproperlyConfigured(f"{name} is '{text}'. Write it as host:port, like 10.0.0.2:{usual_port}.")


def _stored_secret() -> str:
    path, draft = DATA_DIR / "secret-key", DATA_DIR / f"secret-key.{os.getpid()}"
    if not path.exists() and (DATA_DIR / "db.sqlite3").exists() and not _text("DRIVETHRU_KEY_IS_LOST"):
        raise ImproperlyConfigured(
            f"{path} is missing, and the database beside it needs that key. Put the file back. "
            "If it is lost, run `drivethru forget-secrets`, which keeps all but the stored secrets."
        )
    if not path.exists():
        draft.touch(mode=0o600)
        draft.write_text(secrets.token_urlsafe(50))
        try:
            os.link(draft, path)  # Of two commands that start at once, one wins and both read the same key.
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return path.read_text().strip()


# Where it runs.

DATA_DIR = data_folder()
PUBLIC_URL = _url("DRIVETHRU_PUBLIC_URL", "https://agents.example.com", "http", "https").rstrip("/").lower()
PUBLIC_URL = PUBLIC_URL.removesuffix(":443" if PUBLIC_URL.startswith("https:") else ":80")  # Clients leave these out.
if PUBLIC_URL and (urlsplit(PUBLIC_URL).path or not urlsplit(PUBLIC_URL).hostname):
    raise ImproperlyConfigured("DRIVETHRU_PUBLIC_URL must be a host with no path, like https://agents.example.com.")
LOCAL_URL = _url("DRIVETHRU_LOCAL_URL", "http://127.0.0.1:8000", "http") or "http://127.0.0.1:8000"
REDIS_URL = _url("REDIS_URL", "redis://localhost:6379/0", "redis", "rediss")
_DATABASE_URL = _url("DATABASE_URL", "postgres://user:password@host/name", "postgres", "postgresql")
SCALED_OUT = bool(REDIS_URL)
if SCALED_OUT and not (_DATABASE_URL and _text("DRIVETHRU_SECRET_KEY")):
    raise ImproperlyConfigured("With REDIS_URL, also set DATABASE_URL and DRIVETHRU_SECRET_KEY, the same everywhere.")
try:
    if not SCALED_OUT:
        DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    SECRET_KEY = _text("DRIVETHRU_SECRET_KEY") or _stored_secret()
except OSError as error:
    raise ImproperlyConfigured(
        f"Cannot use {DATA_DIR}: {error.strerror}. Set DRIVETHRU_DATA_DIR to another folder."
    ) from None
SECRET_KEY_IS_GENERATED = not _text("DRIVETHRU_SECRET_KEY")
SECRET_KEY_FALLBACKS = [key.strip() for key in _text("DRIVETHRU_OLD_SECRET_KEYS").split(",") if key.strip()]
SALT_KEY = "drivethru.secrets"
DEMO = _choice("DEMO", "off", "on") == "on"
if DEMO and PUBLIC_URL:
    raise ImproperlyConfigured("The demo signs anyone in, so it runs only locally. Unset DRIVETHRU_PUBLIC_URL.")
DEBUG = False

# Limits.

MAX_DEPTH = _number("MAX_DEPTH", 8)
MAX_CHAIN_CALLS = _number("MAX_CHAIN_CALLS", 200)
MAX_RUNNING_CALLS = _number("MAX_RUNNING_CALLS", 256)
MAX_OPEN_CALLS = _number("MAX_OPEN_CALLS", 10_000)
CALLS_PER_MINUTE = _number("CALLS_PER_MINUTE", 6_000)
MAX_REQUEST_BYTES = DATA_UPLOAD_MAX_MEMORY_SIZE = _number("MAX_REQUEST_BYTES", 4 * 2**20)
MAX_REPLY_BYTES = _number("MAX_REPLY_BYTES", 16 * 2**20)
MAX_JSON_DEPTH = _number("MAX_JSON_DEPTH", 64)
HOOK_SECONDS = _number("HOOK_SECONDS", 60.0, least=0.1)
CALL_TIMEOUT_SECONDS = _number("CALL_TIMEOUT_SECONDS", 86_400.0, least=0.1)
LEASE_SECONDS = _number("LEASE_SECONDS", 15.0, least=0.5)
MAX_STEPS = _number("MAX_STEPS", 5_000)
MAX_PROGRAMS = _number("MAX_PROGRAMS", 32)
MAX_ORGANIZATIONS = _number("MAX_ORGANIZATIONS", 20, least=0)
DRAIN_SECONDS = _number("DRAIN_SECONDS", 120.0, least=0)
PAGE_SECONDS = _number("PAGE_SECONDS", 10.0, least=0.01)
OFFLINE_SECONDS = _number("OFFLINE_SECONDS", 10.0)
FOLLOW_SECONDS = _number("FOLLOW_SECONDS", 300.0)
SYNC_SECONDS = _number("SYNC_SECONDS", 900.0)
ORDER_POLL_SECONDS = _number("ORDER_POLL_SECONDS", 15.0, least=0.1)
EMAIL_AFTER_SECONDS = _number("EMAIL_AFTER_SECONDS", 60.0, least=0)
RETENTION_DAYS = _number("RETENTION_DAYS", 0.0, least=0)
DATA_UPLOAD_MAX_NUMBER_FIELDS = 10_000
SEARCH_MODEL = _text("DRIVETHRU_SEARCH_MODEL", "Xenova/all-MiniLM-L6-v2@751bff37182d3f1213fa05d7196b954e230abad9")
SEARCH_MODEL = "" if SEARCH_MODEL.lower() == "none" else SEARCH_MODEL

# The way out.

try:
    ALLOW_NETWORKS = [
        ip_network(n.strip(), strict=False) for n in _text("DRIVETHRU_ALLOW_NETWORKS").split(",") if n.strip()
    ]
except ValueError as error:
    raise ImproperlyConfigured(f"DRIVETHRU_ALLOW_NETWORKS: {error}. List CIDRs, like 10.1.0.0/16,fd00::/8.") from None
OUTBOUND_PROXY = _url("DRIVETHRU_OUTBOUND_PROXY", "http://proxy.internal:3128", "http", "https")
DNS_SERVER = _host_and_port("DRIVETHRU_DNS_SERVER", 53)
OUTBOUND_CA_FILE = _text("DRIVETHRU_OUTBOUND_CA_FILE")
if OUTBOUND_CA_FILE and not Path(OUTBOUND_CA_FILE).is_file():
    raise ImproperlyConfigured("DRIVETHRU_OUTBOUND_CA_FILE is not a file. Point it at a PEM file of certificates.")

_EMAIL_URL = _url("EMAIL_URL", "smtp+tls://user:password@host:587", *environ.Env.EMAIL_SCHEMES)
if _EMAIL_URL.startswith("smtps://") and urlsplit(_EMAIL_URL).port == 465:
    _EMAIL_URL = _EMAIL_URL.replace("smtps", "smtp+ssl", 1)  # The library reads smtps as STARTTLS, which 465 is not.
globals().update(environ.Env.email_url_config(_EMAIL_URL or "consolemail://"))
# Every email goes to the outbox, which hands it to the carrier. A public site prints none unless it is told to.
MAIL_CARRIER = globals()["EMAIL_BACKEND"] if _EMAIL_URL or not PUBLIC_URL else ""
EMAIL_BACKEND = "accounts.email_queue.Outbox"
EMAIL_TIMEOUT = 15
DEFAULT_FROM_EMAIL = _text(
    "DRIVETHRU_FROM_EMAIL", f"Drive-Thru <no-reply@{urlsplit(PUBLIC_URL).hostname or 'localhost'}>"
)

# The database.

DATABASES: dict[str, dict[str, Any]]
if _DATABASE_URL:
    DATABASE_THREADS = _number("DATABASE_THREADS", 4)
    DATABASES = {"default": environ.Env.db_url_config(_DATABASE_URL) | {"CONN_HEALTH_CHECKS": True}}
    DATABASES["default"]["DISABLE_SERVER_SIDE_CURSORS"] = True  # A pooler in transaction mode would lose them.
    _POOL = {"min_size": 1, "max_size": DATABASE_THREADS + 16, "timeout": 3, "reconnect_timeout": 2}
    DATABASES["default"].setdefault("OPTIONS", {}).update(pool=_POOL, connect_timeout=3)
else:
    DATABASE_THREADS = 1  # SQLite has one writer, and threads that queue for it time out.
    _PRAGMAS = "PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=8000; PRAGMA cache_size=-16000"
    _PRAGMAS += "; PRAGMA secure_delete=ON"  # Otherwise erased words could stay in the file's free space.
    _PRAGMAS += "; PRAGMA temp_store=MEMORY"  # A savepoint's journal would otherwise be a file.
    _SQLITE = {"ENGINE": "marketplace.lib.database.sqlite_backend", "NAME": DATA_DIR / "db.sqlite3"}
    DATABASES = {"default": _SQLITE | {"OPTIONS": {"timeout": 30, "init_command": _PRAGMAS}}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
if SCALED_OUT:
    CACHES = {"default": {"BACKEND": "django.core.cache.backends.db.DatabaseCache", "LOCATION": "drivethru_cache"}}

# The way in.

ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if PUBLIC_URL:
    _HOST = urlsplit(PUBLIC_URL).hostname or ""
    ALLOWED_HOSTS.append(f"[{_HOST}]" if ":" in _HOST else _HOST)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
if PUBLIC_URL.startswith("https://"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 31_536_000
# The proxy that ends TLS redirects to it, and subdomains are not ours to speak for.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W008", "security.W021"]
ALLAUTH_TRUSTED_PROXY_COUNT = _number("PROXY_COUNT", int(PUBLIC_URL.startswith("https://")), least=0)
EXPORT_SPANS = bool(_text("OTEL_EXPORTER_OTLP_ENDPOINT"))
if EXPORT_SPANS and not any(entry_points(group="opentelemetry_traces_exporter", name="otlp_proto_http")):
    raise ImproperlyConfigured("OTEL_EXPORTER_OTLP_ENDPOINT is set. Install Drive-Thru's 'otel' extra, or unset it.")
METRICS_TOKEN = _text("DRIVETHRU_METRICS_TOKEN")

INSTALLED_APPS = [
    "accounts",
    "drivethru",
    "delegation",
    "marketplace.web",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "allauth.account",
    "allauth.mfa",
    "allauth.idp.oidc",
    "allauth.socialaccount",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "lucide",
    "rest_framework",
    "rest_framework_api_key",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "marketplace.lib.http.fair_middleware.fair_share_middleware",
    "csp.middleware.CSPMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "allauth.account.middleware.AccountMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "marketplace.web.time_zone_middleware.own_time_zone",
    "marketplace.web.errors.Refusals",
]
ROOT_URLCONF = "marketplace.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        # The wheel has them inside the package, and a checkout beside it.
        "DIRS": [_HERE / "templates" if (_HERE / "templates").is_dir() else _HERE.parent / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "marketplace.web.page_frame.context",
            ],
            "builtins": ["django.templatetags.static", "lucide.templatetags.lucide", "marketplace.web.templatetags.ui"],
        },
    }
]
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "img-src": ["'self'", "data:"],
        "base-uri": ["'none'"],
        "object-src": ["'none'"],
        "frame-ancestors": ["'none'"],
    }
}
USE_I18N = False
TIME_ZONE = "UTC"

# Signing in.

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
SIGN_UP = _choice("SIGN_UP", "open", "invitation", "closed")
LOGIN_REDIRECT_URL = "/"
ACCOUNT_LOGIN_METHODS = {"email"}
ACCOUNT_SIGNUP_FIELDS = ["email*", "password1*"]
ACCOUNT_USER_MODEL_USERNAME_FIELD = None
ACCOUNT_EMAIL_VERIFICATION = "mandatory" if PUBLIC_URL else "none"
ACCOUNT_EMAIL_SUBJECT_PREFIX = ""
ACCOUNT_ADAPTER = "marketplace.web.signin.signup.Adapter"
ACCOUNT_FORMS = {"signup": "marketplace.web.signin.signup.SignupForm"}
ACCOUNT_CHANGE_EMAIL = ACCOUNT_LOGIN_ON_EMAIL_CONFIRMATION = ACCOUNT_SESSION_REMEMBER = True
ACCOUNT_REAUTHENTICATION_REQUIRED = ACCOUNT_EMAIL_NOTIFICATIONS = True
MFA_TOTP_ISSUER = "Drive-Thru"
MFA_TOTP_TOLERANCE = 1
ACCOUNT_DEFAULT_HTTP_PROTOCOL = urlsplit(PUBLIC_URL).scheme or "http"

OIDC_URL = _url("DRIVETHRU_OIDC_URL", "https://login.example.com", "http", "https").rstrip("/")
_OIDC_CLIENT = {"client_id": _text("DRIVETHRU_OIDC_CLIENT_ID"), "secret": _text("DRIVETHRU_OIDC_CLIENT_SECRET")}
if any(_OIDC := [OIDC_URL, *_OIDC_CLIENT.values()]) and not all(_OIDC):
    raise ImproperlyConfigured(
        "Single sign-on needs all of DRIVETHRU_OIDC_URL, DRIVETHRU_OIDC_CLIENT_ID and DRIVETHRU_OIDC_CLIENT_SECRET."
    )
OIDC_DOMAINS = [each.lstrip("@") for each in _text("DRIVETHRU_OIDC_DOMAINS").lower().replace(",", " ").split()]
if OIDC_URL:
    INSTALLED_APPS.append("allauth.socialaccount.providers.openid_connect")
    _PROVIDER = {"provider_id": "sso", "name": "single sign-on", "settings": {"server_url": OIDC_URL}, **_OIDC_CLIENT}
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_PROVIDER], "OAUTH_PKCE_ENABLED": True}}
SOCIALACCOUNT_ADAPTER = "marketplace.web.signin.sso.Adapter"

# OAuth for MCP clients. Tokens are opaque and there is no `openid` scope, so no signing key is needed.

IDP_OIDC_SCOPE_CHOICES = [("mcp", "Act as one of your agents")]
IDP_OIDC_DEFAULT_SCOPES = ["mcp"]
IDP_OIDC_ADAPTER = "marketplace.web.oauth.provider.Adapter"
# Hosted clients register all of their users from one address, so this limit is only for floods.
IDP_OIDC_RATE_LIMITS = {"client_registration": "120/m/ip", "cimd_fetch": "20/m/ip"}
IDP_OIDC_DCR_ENABLED = IDP_OIDC_CIMD_ENABLED = True
IDP_OIDC_CIMD_ALLOWED_HOSTS = ["*"]  # `marketplace.web.oauth.provider` fetches those through the address guard.
IDP_OIDC_DCR_REQUIRES_INITIAL_ACCESS_TOKEN = False

# REST.

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["marketplace.api.base.Bearer"],
    "DEFAULT_PERMISSION_CLASSES": [],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_RENDERER_CLASSES": ["marketplace.api.base.Renderer"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "marketplace.api.base.AlwaysJSON",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "marketplace.api.base.problem",
    "UNAUTHENTICATED_USER": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Drive-Thru",
    "DESCRIPTION": "Call agents, answer their questions and manage an organization. Ignore unknown fields.",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_AUTHENTICATION": [],
    "SERVE_INCLUDE_SCHEMA": False,
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "POSTPROCESSING_HOOKS": [],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "text": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"},
        "json": {"()": "marketplace.lib.logs.JSONFormatter"},
    },
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": _choice("LOG_FORMAT", "text", "json")},
        "nowhere": {"class": "logging.NullHandler"},
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "delegation": {"level": _choice("LOG_LEVEL", "warning", "info", "debug").upper()},
        "django": {"handlers": [], "level": "ERROR"},
        "django.security.DisallowedHost": {"level": "CRITICAL"},
        # These quote URLs and bodies, which may hold secrets. Their failures reach us as exceptions.
        "mcp": {"level": "CRITICAL"},
        "client": {"level": "CRITICAL"},
        # While Redis is away these print a traceback a second, and the relay says so in a line.
        "celery.beat": {"level": "CRITICAL"},
        "celery.worker.consumer": {"level": "CRITICAL"},
        # It calls a lost acknowledgement critical, but a background job may run twice.
        "celery.worker.request": {"handlers": ["nowhere"], "propagate": False},
    },
}
