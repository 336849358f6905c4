#include "client/transfer/file_reader.h"

#include <utility>

#include <absl/strings/match.h>

#include "base/text.h"

namespace gyre::transfer {
namespace {

// More would tell little, and keep a slow pipe waiting.
constexpr uint64_t kHeadLines = 100;

}  // namespace

absl::StatusOr<FileReader> FileReader::Open(Descriptor file, std::string_view name,
                                            const FileOptions& options) {
  absl::StatusOr<Input> input =
      Input::Open(std::move(file), options.encoding, options.skip_lines.value_or(0) + kHeadLines);
  if (!input.ok()) return input.status();
  const auto with = [&](auto plan) -> absl::StatusOr<FileReader> {
    if (!plan.ok()) return plan.status();
    return FileReader(*std::move(input), *std::move(plan));
  };

  const auto named = [&](const char* end) { return absl::EndsWithIgnoreCase(ToAbsl(name), end); };
  const bool named_lines = named(".jsonl") || named(".ndjson");
  const bool json = options.format
                        ? options.format == Format::kJson || options.format == Format::kJsonLines
                        : named_lines || named(".json") || LooksLikeJson(input->head());
  if (!json) return with(Table::Plan(input->head(), options, named(".tsv") || named(".tab")));
  if (options.separator || options.skip_lines) {
    return absl::InvalidArgumentError(
        "it is JSON, and --separator and --skip-lines are for tables. If it is one, add --format "
        "csv");
  }
  return with(JsonReader::Plan(input->head(), options, named_lines));
}

absl::Status FileReader::Read(Sink sink) {
  if (std::exchange(begun_, true)) {
    if (absl::Status status = input_.Rewind(); !status.ok()) return status;
  }
  return std::visit([&](const auto& plan) { return plan.Read(input_, sink); }, plan_);
}

std::vector<std::string> FileReader::notes() const {
  const Table* table = std::get_if<Table>(&plan_);
  return table != nullptr ? table->notes() : std::vector<std::string>();
}

}  // namespace gyre::transfer
