"""serialize.py FORMAT REGISTRY_URL

Turns lines of `[type, document]` on standard input into lines of hex, with Confluent's serializers.
"""

import functools
import json
import sys
import tempfile
from pathlib import Path

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.serialization import MessageField, SerializationContext

HERE = Path(__file__).parent


def create_avro_serializer(client, name):
    from confluent_kafka.schema_registry.avro import AvroSerializer

    schemas = json.loads((HERE / "avro.json").read_text())
    references = []
    if name == "Case":
        subject = "shared/case detail"
        client.register_schema(subject, Schema(json.dumps(schemas["Detail"]), "AVRO"))
        references.append(SchemaReference("cases.common.Detail", subject, 1))
    return AvroSerializer(client, Schema(json.dumps(schemas[name]), "AVRO", references), conf=NAMING)


@functools.cache
def compile_protos():
    import grpc_tools.protoc

    well_known = Path(grpc_tools.protoc.__file__).parent / "_proto"
    with tempfile.TemporaryDirectory() as out:
        arguments = [f"-I{HERE}", f"-I{well_known}", f"--python_out={out}", "cases.proto", "common.proto"]
        assert grpc_tools.protoc.main(["protoc", *arguments]) == 0
        sys.path.insert(0, out)
        return __import__("cases_pb2")


def create_protobuf_serializer(client, name):
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
    from google.protobuf.json_format import ParseDict

    message = functools.reduce(getattr, name.split("."), compile_protos())
    serializer = ProtobufSerializer(message, client, NAMING)
    return lambda document, context: serializer(ParseDict(document, message()), context)


def create_json_schema_serializer(client, name):
    from confluent_kafka.schema_registry.json_schema import JSONSerializer

    return JSONSerializer(json.dumps({"title": name, "type": "object"}), client, conf=NAMING)


NAMING = {"subject.name.strategy": lambda context, _record: f"{context.topic}-value"}


def main():
    create_serializer = {
        "avro": create_avro_serializer,
        "protobuf": create_protobuf_serializer,
        "json-schema": create_json_schema_serializer,
    }[sys.argv[1]]
    client = SchemaRegistryClient({"url": sys.argv[2]})
    serializer = functools.cache(lambda name: create_serializer(client, name))
    for name, document in map(json.loads, sys.stdin):
        print(serializer(name)(document, SerializationContext(name, MessageField.VALUE)).hex())


main()
