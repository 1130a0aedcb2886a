opserve_library(tensor opserve_base)
