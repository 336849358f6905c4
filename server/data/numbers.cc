#include <cmath>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_format.h>

#include "base/text.h"
#include "server/data/hash.h"
#include "server/data/operations.h"

namespace gyre::data {
namespace {

// Gets a number's text. Returns the new one, or nothing if it has given the result a code.
using Arithmetic = absl::FunctionRef<std::optional<std::string>(std::string_view)>;

constexpr std::string_view kAbsentNumber = "0";

// Changes the number that is a string, or a field of a hash.
template <typename Request>
void Recalculate(const Request& request, const v1::Condition& condition, Draft& draft,
                 v1::Result& result, Arithmetic arithmetic) {
  const v1::Type type = request.has_field() ? v1::HASH : v1::STRING;
  const std::optional<Value> old = draft.Read(request.key(), type, condition, result);
  if (!old) return;

  std::optional<std::string> data;
  if (type == v1::STRING) {
    data = arithmetic(old->present() ? old->data : kAbsentNumber);
  } else {
    Hash hash(*old);
    const std::optional<std::string> number =
        arithmetic(hash.Find(request.field()).value_or(kAbsentNumber));
    if (!number) return;
    hash.Set(request.field(), *number);
    data = hash.Encode();
  }
  if (!data) return;
  draft.Write(request.key(), {.data = *data, .deadline = old->deadline, .type = type}, result);
}

std::nullopt_t Fail(v1::Result::Code code, v1::Result& result) {
  result.set_code(code);
  return std::nullopt;
}

// Seventeen places hide the error of binary fractions: 0.1 + 0.2 is 0.3.
std::string FormatFloat(long double number) {
  std::string text = absl::StrFormat("%.17f", number);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text == "-0" ? "0" : text;
}

}  // namespace

void Run(const v1::IncrementRequest& increment, Draft& draft, v1::Result& result) {
  const auto add = [&](std::string_view text) -> std::optional<std::string> {
    const std::optional<int64_t> number = ParseInteger(text);
    if (!number) return Fail(v1::Result::NOT_AN_INTEGER, result);
    int64_t sum = 0;
    if (__builtin_add_overflow(*number, increment.amount(), &sum)) {
      return Fail(v1::Result::WOULD_OVERFLOW, result);
    }
    result.set_number(sum);
    return std::to_string(sum);
  };
  Recalculate(increment, increment.condition(), draft, result, add);
}

void Run(const v1::AddFloatRequest& add, Draft& draft, v1::Result& result) {
  const auto add_to = [&](std::string_view text) -> std::optional<std::string> {
    const std::optional<long double> number = ParseFloat(text);
    const std::optional<long double> amount = ParseFloat(add.amount());
    if (!number || !amount) return Fail(v1::Result::NOT_A_FLOAT, result);
    if (!std::isfinite(*number + *amount)) return Fail(v1::Result::WOULD_OVERFLOW, result);
    result.set_value(FormatFloat(*number + *amount));
    draft.CountReturned(result.value().size());
    return result.value();
  };
  Recalculate(add, v1::Condition::default_instance(), draft, result, add_to);
}

}  // namespace gyre::data
