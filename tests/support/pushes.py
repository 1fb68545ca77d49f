"""A stand-in for a push service and its browser. It decrypts and checks by the RFCs, with no web push library."""

import base64
import json
import os
import time

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from starlette.responses import Response


def _read(text):
    return base64.urlsafe_b64decode(text + "==")


def _point(content):
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), content)


class PushService:
    def __init__(self, upstreams, site):
        self.key, self.auth, self.received, self.status = (
            ec.generate_private_key(ec.SECP256R1()),
            os.urandom(16),
            [],
            201,
        )
        self.signatures = []
        self.public = self.key.public_key().public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)
        self.url, self.site_key = upstreams.handler(self._receive), site.client().ok("GET", "/push")["public_key"]
        keys = {
            name: base64.urlsafe_b64encode(each).decode().rstrip("=")
            for name, each in (("p256dh", self.public), ("auth", self.auth))
        }
        self.subscription = {"endpoint": f"{self.url}/device", "expirationTime": None, "keys": keys}

    def _check(self, headers):
        given = dict(each.strip().split("=", 1) for each in headers["authorization"].removeprefix("vapid ").split(","))
        signed, _, signature = given["t"].rpartition(".")
        halves = (int.from_bytes(_read(signature)[at : at + 32]) for at in (0, 32))
        _point(_read(self.site_key)).verify(encode_dss_signature(*halves), signed.encode(), ec.ECDSA(hashes.SHA256()))
        origin = "/".join(self.url.split("/")[:3])
        claims = json.loads(_read(signed.partition(".")[2]))
        assert (given["k"], claims["aud"], headers["content-encoding"]) == (self.site_key, origin, "aes128gcm")
        assert 0 < claims["exp"] - time.time() <= 86_400 and int(headers["ttl"]) and len(headers["topic"]) <= 32

    def _decrypted(self, body):
        salt, theirs, sealed = body[:16], body[21:86], body[86:]
        shared = self.key.exchange(ec.ECDH(), _point(theirs))
        material = HKDF(hashes.SHA256(), 32, self.auth, b"WebPush: info\0" + self.public + theirs).derive(shared)
        key, nonce = (
            HKDF(hashes.SHA256(), size, salt, b"Content-Encoding: " + name + b"\0").derive(material)
            for size, name in ((16, b"aes128gcm"), (12, b"nonce"))
        )
        return json.loads(AESGCM(key).decrypt(nonce, sealed, None).rstrip(b"\0")[:-1])

    async def _receive(self, request):
        self._check(request.headers)
        self.signatures.append(request.headers["authorization"])
        self.received.append(self._decrypted(await request.body()))
        return Response(status_code=self.status)
