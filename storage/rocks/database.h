#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <rocksdb/db.h>

#include "storage/rocks/data_directory.h"

namespace gyre::storage {

// An open RocksDB, with the column families and the settings of a data directory.
class Database {
 public:
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path,
                                                        const DataDirectoryOptions& options,
                                                        bool create);
  ~Database();

  rocksdb::DB* get() const { return db_.get(); }
  rocksdb::DB* operator->() const { return db_.get(); }
  rocksdb::ColumnFamilyHandle* rows() const { return families_[0]; }
  rocksdb::ColumnFamilyHandle* records() const { return families_[1]; }
  rocksdb::ColumnFamilyHandle* journal() const { return families_[2]; }
  const std::filesystem::path& path() const { return path_; }

  // For writing table files of rows, to be ingested.
  rocksdb::Options BulkTableOptions() const;
  uint64_t RowsProperty(const std::string& name) const;

  // The same outcome, in words that name the directory and the remedy.
  absl::Status Explain(std::string_view action, const rocksdb::Status& status) const;
  // Ends the process unless the status is OK.
  void Require(std::string_view action, const rocksdb::Status& status) const;

 private:
  explicit Database(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path path_;
  std::unique_ptr<rocksdb::Env> env_;
  std::unique_ptr<rocksdb::DB> db_;
  std::vector<rocksdb::ColumnFamilyHandle*> families_;
};

}  // namespace gyre::storage
