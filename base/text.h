#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

namespace gyre {

// Debian's Abseil has a string_view of its own.
inline absl::string_view ToAbsl(std::string_view text) { return {text.data(), text.size()}; }
inline std::string_view FromAbsl(absl::string_view text) { return {text.data(), text.size()}; }

inline std::string_view MessageOf(const absl::Status& status) { return FromAbsl(status.message()); }

// Any bytes as one line of ASCII that is safe in a log, an error or a terminal. Long input is cut.
std::string Printable(std::string_view bytes);

// "512 B", "64 KiB", "1.5 GiB".
std::string FormatBytes(uint64_t bytes);

// Accepts only an integer's one canonical spelling, as Redis does: no "+1", "01", "-0" or spaces.
std::optional<int64_t> ParseInteger(std::string_view text);

// Accepts what Redis takes for a float: infinities too, but no NaN, spaces or lost magnitude.
std::optional<long double> ParseFloat(std::string_view text);

}  // namespace gyre
