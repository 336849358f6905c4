// Protobuf's text format, for requests and results that read as they are written.
#pragma once

#include <string>

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include "base/check.h"

namespace gyre {

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  GYRE_CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

MATCHER_P(Is, text, "") {
  *result_listener << "which is: " << arg.ShortDebugString();
  return Parse<std::remove_cvref_t<decltype(arg)>>(text).ShortDebugString() ==
         arg.ShortDebugString();
}

}  // namespace gyre
