#pragma once

#include <cstddef>
#include <memory>

#include <rocksdb/memtablerep.h>

namespace gyre::storage {

// Memtables in which a write is an append: a hash table finds keys, and each generation's are
// sorted apart from the others', when a scan or a flush needs them. For one writer, any number of
// readers, byte-wise keys and iterators that only go forward.
//
// They depend on two private layouts of RocksDB. With a version in which those have not been
// checked, this returns the stock skiplist.
std::shared_ptr<rocksdb::MemTableRepFactory> NewHashedMemtableFactory(size_t memtable_bytes);

}  // namespace gyre::storage
