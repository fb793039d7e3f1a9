"""TLS that trusts one public key in place of the certificate authorities."""

import functools
import ssl


class WrongCertificate(ssl.SSLCertVerificationError):
    """The server's key is not the pinned one."""


@functools.cache
def context_for(pin: str) -> ssl.SSLContext:
    """The check is part of the handshake, so nothing is ever sent to a server that fails it."""
    from buzz_core.local.certificate import pin_of  # Late: X.509 is slow to load.

    class Pinned(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            try:
                found = pin_of(self.getpeercert(binary_form=True) or b"")
            except Exception as error:  # The parser's errors have no common base.
                raise WrongCertificate from error
            if found != pin:
                raise WrongCertificate

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    context.sslobject_class = Pinned
    return context
