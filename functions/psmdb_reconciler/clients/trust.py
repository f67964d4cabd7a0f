"""Which servers' certificates are accepted: the same as by kubectl, on every version of Python."""

import ssl

from urllib3.util import create_urllib3_context


def tls_context(ca_file: str | None = None, *, insecure: bool = False) -> ssl.SSLContext:
    """It verifies chain and name. Raises OSError where the file cannot be used."""
    # Python 3.13 would add VERIFY_X509_STRICT, which refuses older EKS and GKE clusters' CAs and openssl's default.
    context = create_urllib3_context(
        cert_reqs=ssl.CERT_NONE if insecure else ssl.CERT_REQUIRED, verify_flags=ssl.VERIFY_X509_PARTIAL_CHAIN
    )
    if ca_file:
        context.load_verify_locations(ca_file)
    elif not insecure:
        context.load_default_certs()
    return context
