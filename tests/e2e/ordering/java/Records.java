import com.amazonaws.services.schemaregistry.common.configs.GlueSchemaRegistryConfiguration;
import com.amazonaws.services.schemaregistry.serializers.SerializationDataEncoder;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import io.apicurio.registry.resolver.ParsedSchemaImpl;
import io.apicurio.registry.resolver.SchemaLookupResult;
import io.apicurio.registry.resolver.SchemaResolver;
import io.apicurio.registry.serde.AbstractKafkaSerializer;
import io.apicurio.registry.serde.Legacy4ByteIdHandler;
import io.apicurio.registry.serde.avro.AvroKafkaSerializer;
import io.apicurio.registry.serde.jsonschema.JsonSchemaKafkaSerializer;
import io.apicurio.registry.serde.protobuf.ProtobufKafkaSerializer;
import io.debezium.connector.sqlserver.Lsn;
import io.debezium.data.Envelope;
import io.debezium.transforms.outbox.EventRouter;
import java.io.ByteArrayOutputStream;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.Arrays;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;
import org.apache.avro.NameValidator;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericDatumWriter;
import org.apache.avro.generic.GenericRecord;
import org.apache.avro.io.EncoderFactory;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Records REGISTRY_URL: prints the versions 1, 2 and 4 of one entity in each format.
 *
 * <p>A line has the format's name, the key, the value and each header's name and value, with bytes
 * in hex. Confluent's serializers are not in Maven Central, so their framing is added here.
 */
public final class Records {
  private static final ObjectMapper JSON = new ObjectMapper();
  private static final HexFormat HEX = HexFormat.of();
  private static final String ID = "case-1";
  private static final byte[] TEXT_KEY = ID.getBytes(StandardCharsets.UTF_8);
  private static final long[] VERSIONS = {1, 2, 4};

  private static final String AVRO_SCHEMA = """
      {"type": "record", "name": "Value", "namespace": "pg-prod.public.orders", "doc": null,
       /* Java's parser allows comments. */
       "fields": [
        {"name": "gr\u00f6\u00dfe", "type": ["null", {"type": "enum", "name": "Size", "symbols": ["x-l"]}], "doc": null},
        {"name": "id", "type": "string"},
        {"name": "data", "type": {"type": "array", "items":
          {"type": "record", "name": "Row", "fields": [{"name": "version", "type": "long", "default": "none"}]}}}]}""";

  private static final String PROTOBUF_SCHEMA = """
      syntax = "proto3";
      message Top { string id = 1; repeated Outer.Row data = 2; }
      message Outer {
        map<string, string> tags = 1;
        message Other { int64 count = 1; }
        message Event { string id = 1; repeated Row data = 2; }
        message Row { int64 version = 1; }
      }""";

  /** Describes the encoding of both `Top` and `Outer.Event`. */
  private static final String PROTOBUF_DESCRIPTOR = """
      name: "top.proto" syntax: "proto3"
      message_type {
        name: "Top"
        field { name: "id" number: 1 type: TYPE_STRING }
        field { name: "data" number: 2 label: LABEL_REPEATED type: TYPE_MESSAGE type_name: "Row" }
      }
      message_type { name: "Row" field { name: "version" number: 1 type: TYPE_INT64 } }""";

  private static String registryUrl;

  private Records() {}

  public static void main(String[] args) throws Exception {
    registryUrl = args[0];
    Schema avroSchema =
        new Schema.Parser(NameValidator.NO_VALIDATION).setValidateDefaults(false).parse(AVRO_SCHEMA);
    JsonNode avroEntry = registerSchema("avro-value", "AVRO", AVRO_SCHEMA);
    JsonNode keyEntry = registerSchema("avro-key", "AVRO", "\"string\"");
    JsonNode protobufEntry = registerSchema("protobuf-value", "PROTOBUF", PROTOBUF_SCHEMA);
    Descriptor descriptor = FileDescriptor
        .buildFrom(TextFormat.parse(PROTOBUF_DESCRIPTOR, FileDescriptorProto.class), new FileDescriptor[0])
        .findMessageTypeByName("Top");

    for (long version : VERSIONS) {
      Map<String, Object> document = Map.of("id", ID, "data", List.of(Map.of("version", version)));
      GenericRecord avro = buildAvroRecord(avroSchema, version);
      DynamicMessage.Builder builder = DynamicMessage.newBuilder(descriptor);
      TextFormat.merge("id: '%s' data { version: %d }".formatted(ID, version), builder);
      DynamicMessage protobuf = builder.build();
      byte[] avroBytes = encodeAvro(avroSchema, avro);
      byte[] avroKey = encodeAvro(Schema.create(Schema.Type.STRING), ID);

      printRecord("confluent-avro", concat(encodeId(keyEntry), avroKey), concat(encodeId(avroEntry), avroBytes));
      printRecord("confluent-avro-header", avroKey, avroBytes, new RecordHeaders()
          .add("__key_schema_id", encodeGuid(keyEntry)).add("__value_schema_id", encodeGuid(avroEntry)));
      // The zigzag-encoded indexes of Outer.Event: [1, 1] without the map entry, [1, 2] with it.
      byte[] withoutEntry = {4, 2, 2};
      byte[] withEntry = {4, 2, 4};
      printRecord("confluent-protobuf", TEXT_KEY,
          concat(encodeId(protobufEntry), withoutEntry, protobuf.toByteArray()));
      printRecord("confluent-protobuf-entry", TEXT_KEY,
          concat(encodeId(protobufEntry), withEntry, protobuf.toByteArray()));
      printRecord("confluent-protobuf-header", TEXT_KEY, protobuf.toByteArray(),
          new RecordHeaders().add("__value_schema_id", concat(encodeGuid(protobufEntry), withoutEntry)));

      for (String compression : List.of("NONE", "ZLIB")) {
        var encoder = new SerializationDataEncoder(
            new GlueSchemaRegistryConfiguration(Map.of("region", "us-east-1", "compression", compression)));
        printRecord("glue-json-" + compression, TEXT_KEY,
            encoder.write(JSON.writeValueAsBytes(document), UUID.randomUUID()));
        printRecord("glue-avro-" + compression, TEXT_KEY, encoder.write(avroBytes, UUID.randomUUID()));
      }

      for (String framing : List.of("header", "long", "int")) {
        printApicurioRecord("json", framing, new JsonSchemaKafkaSerializer<>(), null, avroEntry, document);
        printApicurioRecord("avro", framing, new AvroKafkaSerializer<>(), avroSchema, avroEntry, avro);
        printApicurioRecord("protobuf", framing, new ProtobufKafkaSerializer<>(), null, protobufEntry, protobuf);
      }

      SourceRecord event = routeOutboxEvent(JSON.writeValueAsString(document));
      for (boolean hasSchema : List.of(true, false)) {
        printRecord("outbox-" + hasSchema, convertToJson(event.keySchema(), event.key(), hasSchema),
            convertToJson(event.valueSchema(), event.value(), hasSchema));
      }
    }
    printSqlServerChanges();
  }

  private static GenericRecord buildAvroRecord(Schema schema, long version) {
    GenericRecord row = new GenericData.Record(schema.getField("data").schema().getElementType());
    row.put("version", version);
    GenericRecord record = new GenericData.Record(schema);
    record.put("id", ID);
    record.put("data", List.of(row));
    return record;
  }

  private static byte[] encodeAvro(Schema schema, Object value) throws Exception {
    var output = new ByteArrayOutputStream();
    new GenericDatumWriter<>(schema).write(value, EncoderFactory.get().directBinaryEncoder(output, null));
    return output.toByteArray();
  }

  /** `framing` is "header" or "long" for the 8-byte id, or "int" for a Confluent-compatible id. */
  @SuppressWarnings("unchecked")
  private static <S, T> void printApicurioRecord(String format, String framing,
      AbstractKafkaSerializer<S, T> serializer, S schema, JsonNode entry, T value) {
    SchemaLookupResult<Object> lookup = SchemaLookupResult.builder().globalId(entry.get("id").asLong())
        .parsedSchema(new ParsedSchemaImpl<>().setParsedSchema(schema)).build();
    var resolver = (SchemaResolver<S, T>) Proxy.newProxyInstance(Records.class.getClassLoader(),
        new Class<?>[] {SchemaResolver.class},
        (proxy, method, arguments) -> method.getName().equals("resolveSchema") ? lookup : null);
    Map<String, Object> config = new HashMap<>();
    config.put("apicurio.registry.serde.validation-enabled", false);
    config.put("apicurio.registry.headers.enabled", framing.equals("header"));
    if (framing.equals("int")) {
      config.put("apicurio.registry.id-handler", Legacy4ByteIdHandler.class);
    }
    try (serializer) {
      serializer.setSchemaResolver(resolver);
      serializer.configure(config, false);
      Headers headers = new RecordHeaders();
      byte[] bytes = serializer.serialize("cases", headers, value);
      printRecord("apicurio-" + format + "-" + framing, TEXT_KEY, bytes, headers);
    }
  }

  /** Applies Debezium's outbox event router, with its defaults, to an inserted row. */
  private static SourceRecord routeOutboxEvent(String payload) {
    Map<String, String> columns =
        Map.of("id", "event", "aggregatetype", "case", "aggregateid", ID, "type", "Updated", "payload", payload);
    SchemaBuilder rowSchema = SchemaBuilder.struct().name("outbox.Value").optional();
    columns.keySet().forEach(name -> rowSchema.field(name, SchemaBuilder.STRING_SCHEMA));
    Struct row = new Struct(rowSchema.build());
    columns.forEach(row::put);
    Struct source = new Struct(SchemaBuilder.struct().build());
    Envelope envelope =
        Envelope.defineSchema().withName("outbox.Envelope").withRecord(row.schema()).withSource(source.schema()).build();
    try (var router = new EventRouter<SourceRecord>()) {
      router.configure(Map.of());
      return router.apply(new SourceRecord(
          Map.of(), Map.of(), "outbox", envelope.schema(), envelope.create(row, source, Instant.EPOCH)));
    }
  }

  /** Prints three changes in order, and then one at an earlier position. */
  private static void printSqlServerChanges() {
    var sourceSchema = SchemaBuilder.struct().field("commit_lsn", SchemaBuilder.STRING_SCHEMA)
        .field("change_lsn", SchemaBuilder.OPTIONAL_STRING_SCHEMA).build();
    Struct row = new Struct(SchemaBuilder.struct().optional().field("id", SchemaBuilder.STRING_SCHEMA).build());
    row.put("id", ID);
    Envelope envelope =
        Envelope.defineSchema().withName("cases.Envelope").withRecord(row.schema()).withSource(sourceSchema).build();
    Function<String, String> formatLsn = hex -> hex == null ? null : Lsn.valueOf(HEX.parseHex(hex)).toString();
    for (List<String> position : List.of(
        Arrays.asList("0000003a00000f000001", null),
        List.of("0000003b000000100003", "0000003b000000100001"),
        List.of("0000003b000000100003", "0000003b000000100002"),
        List.of("0000003affffffffffff", "0000003afffffffffffe"))) {
      Struct source = new Struct(sourceSchema).put("commit_lsn", formatLsn.apply(position.get(0)))
          .put("change_lsn", formatLsn.apply(position.get(1)));
      printRecord("sqlserver", convertToJson(row.schema(), row, true),
          convertToJson(envelope.schema(), envelope.update(row, row, source, Instant.EPOCH), true));
    }
  }

  private static byte[] convertToJson(org.apache.kafka.connect.data.Schema schema, Object value, boolean hasSchema) {
    try (var converter = new JsonConverter()) {
      converter.configure(Map.of("schemas.enable", hasSchema), false);
      return converter.fromConnectData("cases", schema, value);
    }
  }

  private static JsonNode registerSchema(String subject, String type, String schema) throws Exception {
    byte[] body = JSON.writeValueAsBytes(Map.of("schemaType", type, "schema", schema));
    HttpRequest request = HttpRequest.newBuilder(URI.create(registryUrl + "/subjects/" + subject + "/versions"))
        .version(HttpClient.Version.HTTP_1_1).POST(HttpRequest.BodyPublishers.ofByteArray(body)).build();
    return JSON.readTree(HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString()).body());
  }

  private static byte[] encodeId(JsonNode entry) {
    return ByteBuffer.allocate(5).put((byte) 0).putInt(entry.get("id").asInt()).array();
  }

  private static byte[] encodeGuid(JsonNode entry) {
    UUID guid = UUID.fromString(entry.get("guid").asText());
    return ByteBuffer.allocate(17).put((byte) 1).putLong(guid.getMostSignificantBits())
        .putLong(guid.getLeastSignificantBits()).array();
  }

  private static byte[] concat(byte[]... parts) {
    var output = new ByteArrayOutputStream();
    Arrays.stream(parts).forEach(output::writeBytes);
    return output.toByteArray();
  }

  private static void printRecord(String name, byte[] key, byte[] value) {
    printRecord(name, key, value, new RecordHeaders());
  }

  private static void printRecord(String name, byte[] key, byte[] value, Headers headers) {
    System.out.printf("%s %s %s", name, HEX.formatHex(key), HEX.formatHex(value));
    headers.forEach(header -> System.out.printf(" %s %s", header.key(), HEX.formatHex(header.value())));
    System.out.println();
  }
}
