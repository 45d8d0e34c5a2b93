"""A web server on a backend that the test controls, and certificates for it."""

import base64
import datetime
import http.client
import ipaddress
import socket
import ssl
from contextlib import closing, contextmanager
from types import SimpleNamespace

import bcrypt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from countermon.config.model import Config
from countermon.web.server import WebServer

ROUTES = [
    "/",
    "/status.js",
    "/status.css",
    "/metrics",
    "/api/v1/interfaces",
    "/api/v1/totals",
    "/-/healthy",
    "/-/ready",
]
TLS = "tls_server_config:\n  cert_file: server.crt\n  key_file: server.key\n"
MUTUAL_TLS = TLS + "  client_auth_type: RequireAndVerifyClientCert\n  client_ca_file: ca.crt\n"


class FakeBackend:
    def __init__(self, **config):
        self.config = Config(**config)
        self.body = b"".join(b'some_total{n="%d"} 1\n' % n for n in range(500))
        self.document = {"schema": 1, "interfaces": [{"device": "vif1.0"}, {"device": "vif2.0"}]}
        self.totals_document = {"schema": 1, "interfaces": []}
        self.asked = []
        self.well = True

    def metrics(self, openmetrics):
        return self.body + b"# EOF\n" if openmetrics else self.body

    def report(self, names, interval_ns):
        self.asked.append((list(names), interval_ns))
        return SimpleNamespace(**self.document)

    def totals(self):
        return SimpleNamespace(**self.totals_document)

    def plans(self):
        return self.config.plans_file and self.config.plans_file.read_bytes()

    def healthy(self):
        return self.well

    def ready(self):
        return self.well


@contextmanager
def serving(backend=None, web_config_file=None, host="127.0.0.1", port=0):
    server = WebServer(backend or FakeBackend(), (host, port), web_config_file)
    server.start()
    try:
        yield server
    finally:
        server.stop()


def connect(server, tls=None, host=None):
    host, port = host or server.address[0], server.address[1]
    if tls:
        return http.client.HTTPSConnection(host, port, timeout=30, context=tls)
    return http.client.HTTPConnection(host, port, timeout=30)


def ask(connection, path="/metrics", headers=None, method="GET"):
    connection.request(method, path, headers=headers or {})
    response = connection.getresponse()
    response.body = response.read()
    return response


def get(server, path="/metrics", headers=None, method="GET", tls=None, host=None):
    with closing(connect(server, tls, host)) as connection:
        return ask(connection, path, headers, method)


def raw(server, sent):
    """All that the server says to these bytes."""
    with socket.create_connection(server.address, timeout=30) as client:
        client.sendall(sent)
        client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def login(user, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()}


def users(**passwords):
    return "basic_auth_users:\n" + "".join(
        f"  {name}: {bcrypt.hashpw(password.encode()[:72], bcrypt.gensalt(4)).decode()}\n"
        for name, password in passwords.items()
    )


class Site:
    """A folder with a CA, a certificate for the server, and a web config."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._ca_key = ec.generate_private_key(ec.SECP256R1())
        self.issue("ca")
        self.issue("server")

    def config(self, text):
        path = self.folder / "web.yml"
        path.write_text(text)
        return path

    def issue(self, name, dns="localhost"):
        """Writes NAME.crt and NAME.key, and returns the certificate as DER."""

        def named(text):
            return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])

        is_ca = name == "ca"
        key = self._ca_key if is_ca else ec.generate_private_key(ec.SECP256R1())
        now, day = datetime.datetime.now(datetime.timezone.utc), datetime.timedelta(days=1)
        addresses = [x509.IPAddress(ipaddress.ip_address(a)) for a in ("127.0.0.1", "::1")]
        certificate = (
            x509.CertificateBuilder(
                named("ca"), named(name), key.public_key(), x509.random_serial_number()
            )
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(x509.BasicConstraints(is_ca, None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(dns), *addresses]), False)
            .sign(self._ca_key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        (self.folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
        (self.folder / f"{name}.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return certificate.public_bytes(serialization.Encoding.DER)

    def trust(self, client_cert=None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.folder / "ca.crt")
        if client_cert:
            context.load_cert_chain(f"{client_cert}.crt", f"{client_cert}.key")
        return context
