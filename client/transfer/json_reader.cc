#include "client/transfer/json_reader.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "base/limits.h"
#include "base/text.h"
#include "client/transfer/text.h"

namespace gyre::transfer {
namespace {

using Kind = Member::Kind;

// What a member means in a record that `gyre export` or `gyre get --json` writes.
enum class Role { kKey, kValue, kFields, kDeadline, kIgnored };

struct Meaning {
  std::string_view name;
  Role role;
  bool base64 = false;
};

constexpr std::array<Meaning, 8> kMeanings = {{
    {"key", Role::kKey},
    {"value", Role::kValue},
    {"fields", Role::kFields},
    {"expires_at", Role::kDeadline},
    {"key_base64", Role::kKey, true},
    {"value_base64", Role::kValue, true},
    {"fields_base64", Role::kFields, true},
    {"revision", Role::kIgnored},
}};

const Meaning* MeaningOf(std::string_view name) {
  const auto* found = std::find_if(kMeanings.begin(), kMeanings.end(),
                                   [&](const Meaning& each) { return SameName(each.name, name); });
  return found == kMeanings.end() ? nullptr : found;
}

template <typename... Args>
absl::Status Bad(fmt::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(fmt::format(format, std::forward<Args>(args)...));
}

absl::Status TakeBytes(std::string& text, bool base64, std::string& to) {
  if (!base64) {
    to = std::move(text);
  } else if (!absl::Base64Unescape(text, &to)) {
    return Bad("{} is not base64", Quoted(text));
  }
  return absl::OkStatus();
}

absl::Status TakeKey(Member& member, bool base64, Item& item) {
  if (member.kind != Kind::kString && member.kind != Kind::kNumber) {
    return Bad("the key is {}, not a string or a number", Printable(member.text));
  }
  return TakeBytes(member.text, base64, item.key);
}

absl::Status TakeFields(const Member& member, bool base64, Item& item) {
  if (member.kind != Kind::kObject) return Bad("{} is not an object", Quoted(member.name));
  size_t bytes = 0;
  const auto add = [&](Member& field) {
    auto& [name, value] = item.fields.emplace_back();
    absl::Status status = TakeBytes(field.name, base64, name);
    status.Update(TakeBytes(field.text, base64, value));
    bytes += SizeOf(item.fields.back());
    if (bytes <= kMaxValueBytes) return status;
    return Bad("the hash is past the limit of {}; split it over several keys",
               FormatBytes(kMaxValueBytes));
  };
  absl::Status status = WalkMembers(member.text, Shape::kOneObject, {.on_member = add});
  if (status.ok() && item.fields.empty()) return Bad("a hash needs at least one field");
  return status;
}

absl::Status TakeDeadline(const Member& member, Item& item) {
  if (member.kind == Kind::kNull) return absl::OkStatus();
  const std::optional<int64_t> milliseconds = ParseInteger(member.text);
  if (!milliseconds) {
    return Bad("expires_at is {}, not a whole number of Unix milliseconds", Quoted(member.text));
  }
  item.expires_at = Deadline(std::chrono::milliseconds(*milliseconds));
  return absl::OkStatus();
}

absl::Status TakeMember(Member& member, const Meaning& meaning, Item& item) {
  switch (meaning.role) {
    case Role::kKey:
      return TakeKey(member, meaning.base64, item);
    case Role::kValue:
      return TakeBytes(member.text, meaning.base64, item.value);
    case Role::kFields:
      return TakeFields(member, meaning.base64, item);
    case Role::kDeadline:
      return TakeDeadline(member, item);
    case Role::kIgnored:
      break;
  }
  return absl::OkStatus();
}

// A record as `gyre export` writes it.
absl::Status FromExported(std::span<Member> members, Item& item) {
  std::array<int, Raw(Role::kIgnored) + 1> counts{};
  for (Member& member : members) {
    const Meaning* meaning = MeaningOf(member.name);
    if (meaning == nullptr) {
      return Bad(
          "{} is none of key, value, fields and expires_at. To import other records, name the "
          "member that holds the key with --key-column",
          Quoted(member.name));
    }
    if (++counts[Raw(meaning->role)] > 1) return Bad("{} comes twice", Quoted(member.name));
    if (absl::Status status = TakeMember(member, *meaning, item); !status.ok()) return status;
  }
  if (counts[Raw(Role::kKey)] == 0) return Bad(R"(the record has no "key")");
  if (counts[Raw(Role::kValue)] + counts[Raw(Role::kFields)] != 1) {
    return Bad(R"(the record needs either "value" or "fields")");
  }
  return absl::OkStatus();
}

absl::StatusOr<Member*> FindMember(std::span<Member> members, std::string_view name) {
  Member* found = nullptr;
  for (Member& member : members) {
    if (!SameName(member.name, name)) continue;
    if (found != nullptr) return Bad("{} comes twice", Quoted(name));
    found = &member;
  }
  if (found == nullptr) return Bad("the record has no {}", Quoted(name));
  return found;
}

// Any record, whose members are like the columns of a table.
absl::Status FromColumns(std::span<Member> members, std::string_view key_name,
                         std::optional<std::string_view> value_name, Item& item) {
  const absl::StatusOr<Member*> key = FindMember(members, key_name);
  if (!key.ok()) return key.status();
  if (members.size() == 1) return Bad("the record has a key, but no value");
  if (!value_name && members.size() == 2 && FindMember(members, "value").ok()) value_name = "value";

  if (value_name) {
    const absl::StatusOr<Member*> value = FindMember(members, *value_name);
    if (!value.ok()) return value.status();
    if (*value == *key) return Bad("{} is both the key and the value", Quoted(key_name));
    item.value = std::move((*value)->text);
  } else {
    for (Member& member : members) {
      if (&member != *key) item.fields.emplace_back(std::move(member.name), std::move(member.text));
    }
  }
  return TakeKey(**key, false, item);
}

absl::Status CheckItem(const Item& item) {
  absl::flat_hash_set<absl::string_view> names;
  for (const auto& [name, value] : item.fields) {
    if (!names.insert(name).second) return Bad("the field {} comes twice", Quoted(name));
  }
  return CheckLimits(item);
}

// Tells one record from an object that maps keys to values.
absl::StatusOr<Shape> ShapeOfObjects(std::string_view head) {
  int objects = 0;
  bool has_key = false;
  bool has_contents = false;
  bool has_others = false;
  const auto on_name = [&](std::string_view name) {
    if (objects > 0) return absl::CancelledError();
    const Meaning* meaning = MeaningOf(name);
    has_others |= meaning == nullptr;
    has_key |= meaning != nullptr && meaning->role == Role::kKey;
    has_contents |=
        meaning != nullptr && (meaning->role == Role::kValue || meaning->role == Role::kFields);
    return absl::OkStatus();
  };
  const auto on_end = [&](uint64_t /*line*/) {
    ++objects;
    return absl::OkStatus();
  };
  if (absl::IsCancelled(
          WalkMembers(head, Shape::kSequence, {.on_name = on_name, .on_end = on_end}))) {
    return Shape::kSequence;
  }
  // The head ends, or the JSON breaks, within what is a record so far.
  if (objects == 0 && (has_key || has_contents) && !has_others) return Shape::kSequence;
  if (!has_key || !has_contents) return Shape::kOneObject;
  if (!has_others) return Shape::kSequence;
  return absl::InvalidArgumentError(
      "cannot tell whether this object is one record, or maps keys to values. Add --format jsonl "
      "for the first, or --format json for the second");
}

}  // namespace

bool LooksLikeJson(std::string_view head) {
  head = Trimmed(head);
  if (head.empty()) return false;
  const std::string_view rest = Trimmed(head.substr(1));
  if (head.front() == '{') return rest.starts_with('"') || rest == "}";
  return head.front() == '[' && (rest.starts_with('{') || rest == "]");
}

absl::StatusOr<JsonReader> JsonReader::Plan(std::string_view head, const FileOptions& options,
                                            bool named_lines) {
  if (Trimmed(head).starts_with('[')) return JsonReader(Shape::kArray, options);
  if (options.key_column || options.value_column) return JsonReader(Shape::kSequence, options);
  if (options.format == Format::kJson) return JsonReader(Shape::kOneObject, options);
  if (options.format || named_lines) return JsonReader(Shape::kSequence, options);
  const absl::StatusOr<Shape> shape = ShapeOfObjects(head);
  if (!shape.ok()) return shape.status();
  return JsonReader(*shape, options);
}

absl::Status JsonReader::Read(Input& input, Sink sink) const {
  const auto next = [&] { return input.Next(); };
  const auto deliver = [&](uint64_t line, absl::Status status, Item item) {
    if (status.ok()) status = CheckItem(item);
    return status.ok() ? sink(std::move(item)) : BadLine(line, MessageOf(status));
  };
  if (shape_ == Shape::kOneObject) {
    const auto on_member = [&](Member& member) {
      return deliver(member.line, absl::OkStatus(),
                     {.key = std::move(member.name), .value = std::move(member.text)});
    };
    return WalkMembers(next, shape_, {.on_member = on_member});
  }

  std::vector<Member> members;
  const auto on_member = [&](Member& member) {
    if (members.size() == kMaxColumns) {
      return BadLine(member.line,
                     fmt::format("the record is past the limit of {} members", kMaxColumns));
    }
    members.push_back(std::move(member));
    return absl::OkStatus();
  };
  const auto on_end = [&](uint64_t line) {
    Item item;
    // Naming an export's own members changes nothing, or its deadlines would become fields.
    const bool exported =
        (!key_member_ && !value_member_) ||
        (SameName(key_member_.value_or("key"), "key") &&
         SameName(value_member_.value_or("value"), "value") &&
         std::ranges::all_of(members, [](const Member& each) { return MeaningOf(each.name); }));
    absl::Status status =
        exported ? FromExported(members, item)
                 : FromColumns(members, key_member_.value_or("key"), value_member_, item);
    members.clear();
    return deliver(line, std::move(status), std::move(item));
  };
  return WalkMembers(next, shape_, {.on_member = on_member, .on_end = on_end});
}

}  // namespace gyre::transfer
