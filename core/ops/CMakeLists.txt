opserve_library(ops opserve_graph)
