gyre_library(gyre_daemon FOLDERS .
  PUBLIC gyre_redis gyre_rpc gyre_runtime PRIVATE gyre_backup spdlog::spdlog)
