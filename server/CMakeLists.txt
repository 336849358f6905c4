add_subdirectory(replication)

gyre_library(gyre_node FOLDERS . topology
  PUBLIC gyre_replication PRIVATE PkgConfig::xxhash spdlog::spdlog)

add_subdirectory(runtime)
add_subdirectory(redis)
add_subdirectory(rpc)
add_subdirectory(daemon)

add_executable(gyred main.cc)
target_link_libraries(gyred PRIVATE gyre_daemon gyre_rocks gyre_allocator spdlog::spdlog)
