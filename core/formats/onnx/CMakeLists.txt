opserve_library(onnx opserve_formats opserve_graph protobuf::libprotobuf)
target_link_libraries(opserve_onnx PRIVATE ONNX::onnx ONNX::onnx_proto)
opserve_compile_quickly(opserve_onnx)
