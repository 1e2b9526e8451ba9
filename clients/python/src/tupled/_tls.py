"""Which certificates are trusted, and what to do about one that is refused."""

import ipaddress
import os
import ssl

from .errors import Invalid

# OpenSSL's codes for a chain that does not lead to a trusted authority.
_UNTRUSTED = {2, 7, 18, 19, 20, 21}


def ca_file() -> str | None:
    return os.environ.get("TUPLED_CA") or None


def default_context() -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file())
    except OSError as fault:
        raise Invalid(f"TUPLED_CA must name a PEM file of certificates, and {ca_file()!r} gave: {fault}") from None


def certificate_mend(refusal: ssl.SSLCertVerificationError, host: str) -> str:
    if refusal.verify_code in _UNTRUSTED:
        return "to trust a private authority or a self-signed certificate, name its PEM file in TUPLED_CA"
    try:
        name = f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        name = f"DNS:{host}"
    return (
        "this makes a certificate to serve and to name in TUPLED_CA: openssl req -x509 -newkey rsa:2048 -nodes "
        f"-days 365 -subj /CN=tupled -addext subjectAltName={name} -keyout key.pem -out cert.pem"
    )
