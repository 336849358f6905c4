add_subdirectory(replication)

gyre_library(gyre_node FOLDERS . topology
  PUBLIC gyre_replication PRIVATE PkgConfig::xxhash spdlog::spdlog)
