opserve_library(bench opserve_autotune opserve_problem_text hwy::hwy)
