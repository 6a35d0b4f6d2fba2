"""Which certificate authorities HTTPS connections trust."""

import functools
import os
import ssl
import sys
from pathlib import Path

from depone.core.errors import ConfigError

_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR")


def tls_context() -> ssl.SSLContext:
    """Trust the certificates that an environment variable names, or else the operating system's."""
    for variable in _VARIABLES:
        if path := os.environ.get(variable):
            return _trusting(variable, path)
    return _system(sys.platform)


@functools.cache
def _system(platform: str) -> ssl.SSLContext:
    # On Linux, OpenSSL's default is the system's store, and truststore would load it again for each connection.
    if platform == "linux":
        return ssl.create_default_context()
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


@functools.cache
def _trusting(variable: str, path: str) -> ssl.SSLContext:
    try:
        if Path(path).is_dir():
            return ssl.create_default_context(capath=path)
        return ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ConfigError(f"{variable} names {path}, which cannot be read as certificates: {error}.") from None
