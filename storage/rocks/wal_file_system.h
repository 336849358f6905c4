#pragma once

#include <memory>

#include <rocksdb/file_system.h>

namespace gyre::storage {

// The machine's file system, but for RocksDB's write-ahead logs. Each is written in frames
// (wal_format.h) over zeros laid down in advance, so that an fsync is one write of data with no
// change to the file's metadata. Nothing reaches a log's file before it is synced or closed.
//
// Reading a log drops a last frame that a power cut tore, and refuses any other damage.
std::shared_ptr<rocksdb::FileSystem> NewWalFileSystem();

}  // namespace gyre::storage
