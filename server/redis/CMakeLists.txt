gyre_library(gyre_redis FOLDERS . commands PUBLIC gyre_keyspace PRIVATE gyre_runtime)
set_property(SOURCE commands/server.cc PROPERTY COMPILE_DEFINITIONS GYRE_VERSION="${PROJECT_VERSION}")
