opserve_library(kernel opserve_graph ${CMAKE_DL_LIBS})
