add_subdirectory(passes)

opserve_library(compiler opserve_passes opserve_rules opserve_autotune)
