# The decisions are a library of their own, so that they are tested without gRPC.
gyre_library(gyre_client_core FOLDERS core
  PUBLIC gyre_keyspace absl::node_hash_map)

gyre_library(gyre_client FOLDERS .
  PUBLIC absl::any_invocable absl::statusor
  PRIVATE gyre_client_core gyre_grpc Threads::Threads)
target_include_directories(gyre_client PUBLIC include)
add_library(gyre::client ALIAS gyre_client)

# Import and export need only the SDK's types, and so are tested without gRPC too.
gyre_library(gyre_transfer FOLDERS transfer
  PUBLIC gyre_base
  PRIVATE absl::time ${CSV_LIBRARY} PkgConfig::hiredis PkgConfig::rapidjson Threads::Threads)
target_include_directories(gyre_transfer PUBLIC include)

gyre_library(gyre_cli FOLDERS cli
  PUBLIC gyre_client gyre_client_core gyre_transfer
  PRIVATE gyre_backup gyre_grpc nlohmann_json::nlohmann_json)

add_executable(gyre cli/main.cc)
target_compile_definitions(gyre PRIVATE GYRE_VERSION="${PROJECT_VERSION}")
target_link_libraries(gyre PRIVATE
  gyre_allocator gyre_cli absl::synchronization absl::time CLI11::CLI11)
