"""registry.py PORT [SECURE_PORT SERVER_PEM CLIENT_CA_PEM AUTHORIZATION]

The part of the schema registry's API that serializers and readers use. The secure port requires a
client certificate and that Authorization header. POST /outage and /recovery switch 503s on and off.
"""

import base64
import json
import ssl
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

schemas = []
subjects = {}
outage = threading.Event()
lock = threading.Lock()


def to_response_schema(schema):
    """A registry serves Protobuf as source text, though it was sent as a descriptor."""
    if schema.get("schemaType") == "PROTOBUF" and ";" not in schema["schema"]:
        descriptor = base64.b64decode(schema["schema"])
        source = Path(__file__).parent / descriptor[2 : 2 + descriptor[1]].decode()
        if source.exists():
            return {**schema, "schema": source.read_text()}
    return {key: value for key, value in schema.items() if value not in ("AVRO", [], None)}


def get_version(subject, index):
    versions = subjects[subject]
    schema = to_response_schema(schemas[versions[index]])
    number = versions[index] + 1
    return {**schema, "subject": subject, "id": number, "guid": str(uuid.UUID(int=number)), "version": index + 1}


def handle_request(method, path, body):
    match method, path:
        case "POST", ["outage" | "recovery" as switch]:
            (outage.set if switch == "outage" else outage.clear)()
            return 200, {}
        case _ if outage.is_set():
            return 503, {"error_code": 50001, "message": "Error in the backend data store"}
        case "POST", ["subjects", subject, "versions"]:
            if body not in schemas:
                schemas.append(body)
            versions = subjects.setdefault(subject, [])
            if schemas.index(body) not in versions:
                versions.append(schemas.index(body))
            return 200, get_version(subject, versions.index(schemas.index(body)))
        case "POST", ["subjects", subject] if body in schemas and schemas.index(body) in subjects.get(subject, []):
            return 200, get_version(subject, subjects[subject].index(schemas.index(body)))
        case "GET", ["subjects", subject, "versions", version] if 0 < int(version) <= len(subjects.get(subject, [])):
            return 200, get_version(subject, int(version) - 1)
        case "GET", ["subjects"]:
            return 200, list(subjects)
        case "GET", ["subjects", subject, "versions"] if subject in subjects:
            return 200, list(range(1, len(subjects[subject]) + 1))
        case "GET", ["schemas", "ids", number] if 0 < int(number) <= len(schemas):
            return 200, to_response_schema(schemas[int(number) - 1])
        case "GET", ["schemas", "guids", guid] if 0 < uuid.UUID(guid).int <= len(schemas):
            return 200, to_response_schema(schemas[uuid.UUID(guid).int - 1])
    return 404, {"error_code": 40403, "message": "Schema not found"}


class Handler(BaseHTTPRequestHandler):
    def serve_request(self):
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        path = [unquote(part) for part in urlsplit(self.path).path.strip("/").split("/")]
        if self.server.authorization not in (None, self.headers.get("Authorization", "")):
            status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            with lock:
                status, reply = handle_request(self.command, path, body)
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = serve_request


def create_server(port, authorization=None):
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    server.authorization = authorization
    return server


if len(sys.argv) > 2:
    secure_port, server_pem, client_ca, authorization = sys.argv[2:]
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server_pem)
    tls.load_verify_locations(client_ca)
    tls.verify_mode = ssl.CERT_REQUIRED
    secure = create_server(secure_port, authorization)
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    threading.Thread(target=secure.serve_forever, daemon=True).start()
create_server(sys.argv[1]).serve_forever()
