add_library(gyre_disk_proto STATIC)
protobuf_generate(TARGET gyre_disk_proto PROTOS disk.proto IMPORT_DIRS ${PROJECT_SOURCE_DIR}/proto)
target_include_directories(gyre_disk_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gyre_disk_proto PUBLIC gyre_proto)

gyre_library(gyre_storage FOLDERS . PUBLIC gyre_base gyre_proto PRIVATE gyre_disk_proto)

gyre_library(gyre_rocks FOLDERS rocks
  PUBLIC gyre_storage
  PRIVATE PkgConfig::xxhash RocksDB::rocksdb-shared spdlog::spdlog Threads::Threads)
