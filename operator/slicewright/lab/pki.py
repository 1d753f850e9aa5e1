"""Creates a throw-away certificate authority and one serving certificate, which all of a lab's servers share."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID

from slicewright.lab.layout import write_atomically
from slicewright.lab.real.addresses import API_SERVER

# Kueue replaces a certificate that lacks these names, and reads only RSA keys in PKCS#1.
_AUTHORITY = "kueue-ca"
_KUEUE_SERVICE = "kueue-webhook-service.kueue-system.svc"


def write_keys(folder: Path) -> None:
    """Writes ca.crt, ca.key, tls.crt and tls.key."""
    ca_key, key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    usage = x509.KeyUsage(True, False, True, False, False, True, False, False, False)
    authority = (
        _certificate(_AUTHORITY, ca_key, [x509.DNSName(_AUTHORITY)])
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(usage, critical=True)
    )
    names: list[x509.GeneralName] = [x509.IPAddress(ip_address(each)) for each in ("127.0.0.1", API_SERVER)]
    names += map(x509.DNSName, (_KUEUE_SERVICE, "localhost", "kubernetes.default.svc"))
    serving = (
        _certificate("slicewright-lab", key, names)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
    )
    for name, certificate, private in (("ca", authority, ca_key), ("tls", serving, key)):
        signed = certificate.sign(ca_key, hashes.SHA256())
        write_atomically(folder / f"{name}.crt", signed.public_bytes(Encoding.PEM).decode())
        pem = private.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        write_atomically(folder / f"{name}.key", pem.decode())


def _certificate(subject: str, key: rsa.RSAPrivateKey, names: list[x509.GeneralName]) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={_AUTHORITY}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
