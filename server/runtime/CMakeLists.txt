pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)

gyre_library(gyre_runtime FOLDERS .
  PUBLIC gyre_node Threads::Threads
  PRIVATE CLI11::CLI11 gyre_outcome PkgConfig::httplib PkgConfig::xxhash spdlog::spdlog)
set_property(SOURCE config.cc PROPERTY COMPILE_DEFINITIONS GYRE_VERSION="${PROJECT_VERSION}")
