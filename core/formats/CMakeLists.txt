opserve_library(formats opserve_base)
opserve_compile_quickly(opserve_formats)

add_subdirectory(onnx)
add_subdirectory(opdesc)
add_subdirectory(paddle)
add_subdirectory(problem_text)
