"""`tf.train.Example`, declared to protobuf at import, so that neither TensorFlow nor protoc is needed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

_SCHEMA = """
name: "example.proto"  syntax: "proto3"
message_type { name: "Bytes"  field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "Floats" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Int64s" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature"  oneof_decl { name: "kind" }
  field { name: "bytes_list" number: 1 type_name: ".Bytes" oneof_index: 0 }
  field { name: "float_list" number: 2 type_name: ".Floats" oneof_index: 0 }
  field { name: "int64_list" number: 3 type_name: ".Int64s" oneof_index: 0 }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: ".Features.FeatureEntry" }
  nested_type {
    name: "FeatureEntry"  options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: ".Feature" }
  }
}
message_type { name: "Example" field { name: "features" number: 1 type_name: ".Features" } }
"""
_pool = descriptor_pool.DescriptorPool()  # our own, which cannot clash with TensorFlow's in one process
_pool.Add(text_format.Parse(_SCHEMA, descriptor_pb2.FileDescriptorProto()))
_Example: Any = message_factory.GetMessageClass(_pool.FindMessageTypeByName("Example"))


def parse_features(record: bytes) -> Mapping[str, Any]:
    """Raises protobuf's `DecodeError`."""
    return _Example.FromString(record).features.feature


def value_of(feature: Any) -> Any:
    """A feature's one value, a list of its several, or None."""
    if feature is None or not (kind := feature.WhichOneof("kind")):
        return None
    values = getattr(feature, kind).value
    return values[0] if len(values) == 1 else list(values) or None


def serialized(values: Mapping[str, bytes | int]) -> bytes:
    example = _Example()
    features = example.features.feature
    for name, value in values.items():
        feature = features[name]
        (feature.int64_list if isinstance(value, int) else feature.bytes_list).value.append(value)
    return example.SerializeToString(deterministic=True)
