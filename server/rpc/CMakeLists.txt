gyre_library(gyre_rpc FOLDERS .
  PUBLIC gyre_runtime
  PRIVATE gyre_backup gyre_grpc gyre_health gyre_keyspace gRPC::grpc++_reflection spdlog::spdlog)
