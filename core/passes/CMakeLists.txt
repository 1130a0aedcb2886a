opserve_library(passes opserve_ops)
