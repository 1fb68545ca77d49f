"""A far side that speaks HTTPS with a certificate of its own, and a proxy that notes where it is asked to connect."""

import asyncio
import ssl
import subprocess
from contextlib import suppress


async def _join(one, other):
    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()

    await asyncio.gather(copy(one[0], other[1]), copy(other[0], one[1]))


class PrivateNetwork:
    """`secure(url)` is the HTTPS address of a URL on the upstreams. `settings` make a site use it and the proxy."""

    def __init__(self, upstreams, folder):
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        named = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate, *named]
        subprocess.run(make, check=True, capture_output=True)
        (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key)
        self.plain, self.tunnels = upstreams.url, []
        self._servers = [
            upstreams.run(asyncio.start_server(self._decrypt, "127.0.0.1", ssl=context)),
            upstreams.run(asyncio.start_server(self._tunnel, "127.0.0.1")),
        ]
        self.port, proxy_port = (each.sockets[0].getsockname()[1] for each in self._servers)
        self.settings = {"OUTBOUND_CA_FILE": certificate, "OUTBOUND_PROXY": f"http://127.0.0.1:{proxy_port}"}

    def secure(self, url):
        return url.replace(self.plain, f"https://localhost:{self.port}")

    async def _decrypt(self, *client):
        await _join(client, await asyncio.open_connection("127.0.0.1", self.plain.rpartition(":")[2]))

    async def _tunnel(self, reader, writer):
        self.tunnels.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await _join((reader, writer), await asyncio.open_connection("127.0.0.1", self.port))
