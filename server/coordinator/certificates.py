"""The coordinator's TLS certificate, from its own authority or from the user's."""

import ipaddress
import ssl
import tempfile
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.x509.oid import ExtendedKeyUsageOID

from mammofed.common.enrolment import trusting
from mammofed.common.errors import UserError

AUTHORITY_DAYS, SERVER_DAYS = 7300, 730


def new_authority() -> bytes:
    """A key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name("mammofed authority")
    signing_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
    draft = _draft(name, name, key, AUTHORITY_DAYS).add_extension(signing_only, critical=True)
    draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
    return _pem(key, draft.sign(key, SHA256()))


def issue(authority: bytes, host: str) -> bytes:
    """A server's key and its certificate for `host`, as PEM."""
    signer = serialization.load_pem_private_key(authority, None)
    assert isinstance(signer, ec.EllipticCurvePrivateKey)
    try:
        subject: x509.GeneralName = x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        subject = x509.DNSName(host)
    key = ec.generate_private_key(ec.SECP256R1())
    issuer = x509.load_pem_x509_certificate(authority).subject
    draft = _draft(_name("mammofed coordinator"), issuer, key, SERVER_DAYS)
    for extension in (
        x509.SubjectAlternativeName([subject]),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    ):
        draft = draft.add_extension(extension, critical=False)
    return _pem(key, draft.sign(signer, SHA256()))


def certificates_in(pem: bytes) -> str:
    """The certificates alone, without any key that lies among them."""
    try:
        found = x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise UserError("The authority's file holds no certificate: give it as PEM.") from None
    return "".join(each.public_bytes(serialization.Encoding.PEM).decode() for each in found)


def expiry(pem: bytes) -> datetime:
    return x509.load_pem_x509_certificate(pem).not_valid_after_utc


def check(server: bytes, authority: str, host: str) -> None:
    """Shake hands in memory as a site would, so that a fault shows here and not at a hospital."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    try:
        with tempfile.NamedTemporaryFile() as file:  # ssl reads keys from files only
            file.write(server)
            file.flush()
            serving.load_cert_chain(file.name, password="")
        site = trusting(authority).wrap_bio(down, up, server_hostname=host)
        coordinator = serving.wrap_bio(up, down, server_side=True)
        for end in (site, coordinator) * 3:
            with suppress(ssl.SSLWantReadError):
                end.do_handshake()
    except ssl.SSLCertVerificationError as error:
        raise UserError(
            f"Sites would reject the certificate ({error.verify_message.rstrip('.')}): it must"
            f" name {host}, be in date and come from their authority; see `mammofed renew`."
        ) from None
    except ssl.SSLError:
        raise UserError(
            "The certificate and key are unusable: give a matching pair as PEM, with no passphrase."
        ) from None


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _draft(
    subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    now, public = datetime.now(UTC), key.public_key()
    span = now - timedelta(days=1), now + timedelta(days=days)  # a site's clock may be behind
    draft = x509.CertificateBuilder(issuer, subject, public, x509.random_serial_number(), *span)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)


def _pem(key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate) -> bytes:
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return secret + certificate.public_bytes(pem)
