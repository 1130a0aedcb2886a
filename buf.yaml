version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  ignore: [proto/grpc]  # gRPC's own protocols.
  # Names that are not ours to choose: Paddle's, KServe's, and those of the released Inspect.
  ignore_only:
    ENUM_FIRST_VALUE_ZERO: [proto/opserve/v1/op_desc.proto]
    ENUM_VALUE_PREFIX: [proto/inference, proto/opserve/v1/op_desc.proto]
    ENUM_ZERO_VALUE_SUFFIX: [proto/inference, proto/opserve/v1/op_desc.proto]
    PACKAGE_VERSION_SUFFIX: [proto/inference, proto/opserve/paddle]
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/inference, proto/opserve/v1/opserve.proto]
    RPC_REQUEST_STANDARD_NAME: [proto/inference, proto/opserve/v1/opserve.proto]
    RPC_RESPONSE_STANDARD_NAME: [proto/inference]
breaking:
  use:
    - FILE
  # An UnreadSetting has no fields, so the message that replaces one is compatible on the wire.
  ignore_only:
    FIELD_SAME_TYPE: [proto/inference/model_config.proto]
