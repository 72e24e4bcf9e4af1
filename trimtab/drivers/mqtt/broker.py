"""Where a broker is and how to log in to it."""

import os
import ssl
from typing import Self

from pydantic import Field, model_validator

from trimtab.configs.fields import PositiveDuration, RigPath, Settings
from trimtab.drivers.common.network import Host
from trimtab.errors import TrimtabError


class BrokerSettings(Settings):
    host: Host = "localhost"
    """A name or an address, without "mqtt://" or a port."""
    port: int | None = Field(None, ge=1, le=65535)
    """1883 by default, or 8883 with TLS."""
    username: str | None = None
    password_env: str | None = None
    """The name of the environment variable that holds the password."""
    password_file: RigPath | None = None
    """A file whose first line is the password."""
    tls: bool = False
    """Encrypt, and verify the broker. Naming a certificate file also turns this on."""
    ca_file: RigPath | None = None
    """The authority that signed the broker's certificate; the system's by default."""
    cert_file: RigPath | None = None
    """Our own certificate, for a broker that asks for one."""
    key_file: RigPath | None = None
    """Its private key, if that is not in `cert_file`."""
    client_id: str | None = None
    """Random by default, so that two runs never evict each other."""
    keepalive: PositiveDuration = Field(10, ge=1, le=3600)
    """A silent broker is given up after twice this."""
    interval: PositiveDuration = 1
    """How often sensors with a `poll_topic` are asked."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.password_env and self.password_file:
            raise ValueError("give password_env or password_file, not both")
        if (self.password_env or self.password_file) and not self.username:
            raise ValueError("a password needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self

    @property
    def encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or (8883 if self.encrypted else 1883)

    def password(self) -> str | None:
        if self.password_env:
            if self.password_env not in os.environ:
                raise TrimtabError(f"the password's environment variable {self.password_env} is not set")
            return os.environ[self.password_env]
        if self.password_file:
            try:
                return self.password_file.read_text("utf-8-sig").partition("\n")[0]
            except OSError as error:
                raise TrimtabError(f"cannot read {self.password_file}: {error.strerror}") from error
            except UnicodeError as error:
                raise TrimtabError(f"save {self.password_file} as UTF-8") from error
        return None

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                # Without a password, OpenSSL would prompt on the terminal for an encrypted key.
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(str(file) for file in (self.ca_file, self.cert_file, self.key_file) if file)
            raise TrimtabError(f"cannot load {files} as unencrypted PEM: {error.strerror}") from error
        return context
