"""The fleet's own CA, and the coordinator's certificate under it."""

from datetime import datetime, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from covey_core.link.protocol import SERVER_NAME
from covey_server.storage.records import Certificates

# A device without a clock battery may boot in 1970.
_FROM = datetime(1970, 1, 1, tzinfo=timezone.utc)
_UNTIL = datetime(2125, 1, 1, tzinfo=timezone.utc)
_CA_NAME = "covey fleet CA"


def new_certificates() -> Certificates:
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca = _builder(_CA_NAME, ca_key).add_extension(x509.BasicConstraints(True, 0), critical=True)
    server = (
        _builder(SERVER_NAME, key)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(SERVER_NAME)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    return Certificates(
        ca=ca.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.DER),
        ca_key=ca_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
        certificate=server.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM),
        key=key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    )


def _builder(subject: str, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, _CA_NAME)]),
        subject_name=x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, subject)]),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=_FROM,
        not_valid_after=_UNTIL,
    )
