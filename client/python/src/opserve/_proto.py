"""The messages of opserve.v1.

They are built from descriptors, in a private pool. Generated code would tie the package to one
version of protobuf, which Paddle and tritonclient each constrain too.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_pool = descriptor_pool.DescriptorPool()
_descriptors = resources.files("opserve").joinpath("descriptors.binpb").read_bytes()
for _file in descriptor_pb2.FileDescriptorSet.FromString(_descriptors).file:
    _pool.AddSerializedFile(_file.SerializeToString())

SERVICE = _pool.FindServiceByName("opserve.v1.OpserveService")


def message_class(name: str) -> Any:
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(f"opserve.v1.{name}"))


def message(name: str, /, **fields: Any) -> Any:
    return message_class(name)(**fields)
