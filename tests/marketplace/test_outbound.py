"""The outbound guard, with a fake resolver and loopback servers only."""

import asyncio
import datetime
import socket
import ssl
from ipaddress import ip_network

import httpx
import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from starlette.responses import RedirectResponse

from marketplace.lib.http import address_guard, outbound

pytestmark = pytest.mark.once

NOT_PUBLIC = [
    *("127.0.0.1", "10.0.0.1", "172.16.0.1", "192.168.0.1", "169.254.169.254", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
    *("::1", "::", "fd00::1", "fe80::1", "fec0::1", "ff02::1"),
    *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::10.0.0.1", "2002:a00:1::", "::ffff:127.0.0.1"),
]


@pytest.fixture
async def resolver(monkeypatch, settings):
    """Names resolve as the test says. Whatever the guard does, nothing but loopback is ever dialled."""
    settings.PUBLIC_URL, answers, dialled = "https://agents.example", [], []
    loop, real = asyncio.get_running_loop(), asyncio.get_running_loop().sock_connect

    def resolve(host, port, *args, **kwargs):
        address = answers.pop(0)
        where = (address, port or 0, 0, 0) if ":" in address else (address, port or 0)
        return [(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM, 6, "", where)]

    async def connect(sock, address):
        dialled.append(address[0])
        assert address[0] == "127.0.0.1"
        await real(sock, address)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(loop, "sock_connect", connect)
    yield answers, dialled
    await outbound.close()


@pytest.mark.parametrize("http", [httpx, httpx2])
async def test_a_name_that_resolves_to_an_address_that_is_not_public_is_never_dialled(resolver, http):
    answers, dialled = resolver
    client = http.AsyncClient(transport=outbound.transport_for(http))
    for number, address in enumerate(NOT_PUBLIC):
        answers.append(address)
        with pytest.raises(http.ConnectError, match="not public"):
            await client.get(f"http://host-{number}.example/")
    assert dialled == []


def test_public_addresses_pass_and_loopback_only_locally(settings):
    for address in ("93.184.216.34", "2606:2800:220:1::1", "::ffff:93.184.216.34", "127.0.0.1", "::1"):
        assert address_guard.check_address(address) is None
    with pytest.raises(address_guard.Blocked):
        address_guard.check_address("10.0.0.1")


async def test_an_answer_that_changes_and_a_redirect_get_no_further(resolver, settings, upstreams):
    async def serve(request):
        return RedirectResponse("http://inside.example/", 307, {"Connection": "close"})

    (answers, dialled), url = resolver, upstreams.handler(serve).replace("127.0.0.1", "fickle.example") + "/"
    settings.ALLOW_NETWORKS = [ip_network("127.0.0.1/32")]
    answers += ["127.0.0.1", "10.0.0.1"]
    assert (await outbound.client().get(url)).status_code == 307
    await outbound.close()  # Which also forgets the first answer.
    with pytest.raises(httpx.ConnectError, match="not public"):
        await outbound.client().get(url)
    assert dialled == ["127.0.0.1"]


async def _reply_with_request_line(reader, writer):
    line = (await reader.readuntil(b"\r\n\r\n")).splitlines()[0]
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(line), line))
    writer.close()


async def test_an_egress_proxy_is_used_and_the_target_is_still_checked(resolver, settings):
    answers, _ = resolver
    async with await asyncio.start_server(
        _reply_with_request_line, sock=socket.create_server(("127.0.0.1", 0))
    ) as proxy:
        settings.OUTBOUND_PROXY = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        answers += ["93.184.216.34", "10.0.0.1"]
        assert (await outbound.client().get("http://agent.example/a")).text == "GET http://agent.example/a HTTP/1.1"
        with pytest.raises(httpx.ConnectError, match="not public"):
            await outbound.client().get("http://inside.example/")


async def test_a_private_certificate_authority_is_trusted_only_if_named(resolver, settings, tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=agent.example")
    now = datetime.datetime.now(datetime.UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + datetime.timedelta(days=1))
    certificate = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName("agent.example")]), False).sign(
        key, hashes.SHA256()
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (path := tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem) + secret)
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(path)
    settings.ALLOW_NETWORKS = [ip_network("127.0.0.1/32")]
    resolver[0].extend(["127.0.0.1"] * 2)
    listener = socket.create_server(("127.0.0.1", 0))
    async with await asyncio.start_server(_reply_with_request_line, sock=listener, ssl=context):
        url = f"https://agent.example:{listener.getsockname()[1]}/"
        with pytest.raises(httpx.ConnectError, match="certificate was not accepted"):
            await outbound.client().get(url)
        await outbound.close()
        settings.OUTBOUND_CA_FILE = str(path)
        outbound.tls_context.cache_clear()
        assert (await outbound.client().get(url)).status_code == 200
    outbound.tls_context.cache_clear()
