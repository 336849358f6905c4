#include "tests/unit/transfer/reading.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include "base/check.h"
#include "base/text.h"
#include "client/transfer/file_reader.h"

namespace gyre::transfer {

Descriptor FileOf(std::string_view bytes) {
  Descriptor file(memfd_create("sample", 0));
  GYRE_CHECK(pwrite(file.get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes));
  return file;
}

absl::StatusOr<std::vector<Item>> ItemsOf(std::string_view bytes, const FileOptions& options,
                                          std::string_view name) {
  absl::StatusOr<FileReader> reader = FileReader::Open(FileOf(bytes), name, options);
  if (!reader.ok()) return reader.status();
  std::vector<Item> items;
  absl::Status status = reader->Read([&](Item item) {
    items.push_back(std::move(item));
    return absl::OkStatus();
  });
  if (!status.ok()) return status;
  return items;
}

std::string Described(const std::vector<Item>& items) {
  std::string text;
  for (const Item& item : items) {
    text += fmt::format("{}[{}]=", text.empty() ? "" : " ", item.key);
    std::string fields;
    for (const auto& [name, value] : item.fields) fields += fmt::format("[{}]=[{}]", name, value);
    text += item.fields.empty() ? fmt::format("[{}]", item.value) : fmt::format("{{{}}}", fields);
    if (item.expires_at) text += fmt::format("@{}", item.expires_at->time_since_epoch().count());
  }
  return text;
}

std::string Read(std::string_view bytes, const FileOptions& options, std::string_view name) {
  const absl::StatusOr<std::vector<Item>> items = ItemsOf(bytes, options, name);
  if (items.ok()) return Described(*items);
  EXPECT_TRUE(absl::IsInvalidArgument(items.status())) << items.status();
  return fmt::format("refused: {}", MessageOf(items.status()));
}

}  // namespace gyre::transfer
