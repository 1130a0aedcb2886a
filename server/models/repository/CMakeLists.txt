opserve_library(model_repository opserve_server_models)
# A model's folder is searched as the clients search it.
target_sources(opserve_model_repository PRIVATE ${PROJECT_SOURCE_DIR}/client/cpp/model_files.cc)
