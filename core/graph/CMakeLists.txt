opserve_library(graph opserve_tensor)
