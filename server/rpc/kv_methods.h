// How the methods of KV that run one operation wrap it, and unwrap its result.
#pragma once

#include <utility>

#include "gyre/v1/kv.pb.h"

namespace gyre::rpc {

inline void Place(v1::GetRequest& request, v1::Operation& in) { in.mutable_get()->Swap(&request); }
inline void Place(v1::PutRequest& request, v1::Operation& in) { in.mutable_put()->Swap(&request); }
inline void Place(v1::DeleteRequest& request, v1::Operation& in) {
  in.mutable_remove()->Swap(&request);
}
inline void Place(v1::IncrementRequest& request, v1::Operation& in) {
  in.mutable_increment()->Swap(&request);
}
inline void Place(v1::InspectRequest& request, v1::Operation& in) {
  in.mutable_inspect()->Swap(&request);
}
inline void Place(v1::ExpireRequest& request, v1::Operation& in) {
  in.mutable_expire()->Swap(&request);
}
inline void Place(v1::GetFieldsRequest& request, v1::Operation& in) {
  in.mutable_get_fields()->Swap(&request);
}
inline void Place(v1::PutFieldsRequest& request, v1::Operation& in) {
  in.mutable_put_fields()->Swap(&request);
}
inline void Place(v1::DeleteFieldsRequest& request, v1::Operation& in) {
  in.mutable_remove_fields()->Swap(&request);
}
inline void Place(v1::BatchRequest& request, v1::Operation& in) {
  in.mutable_batch()->Swap(&request);
}

inline void Fill(v1::GetResponse& response, v1::Result& result) {
  response.set_value(std::move(*result.mutable_value()));
  response.set_revision(result.revision());
  response.set_expires_at_ms(result.expires_at_ms());
}

inline void Fill(v1::PutResponse& response, v1::Result& result) {
  response.set_revision(result.revision());
  if (result.had_value()) response.set_previous(std::move(*result.mutable_value()));
}

inline void Fill(v1::DeleteResponse& response, v1::Result& result) {
  response.set_existed(result.code() == v1::Result::OK);
  if (result.had_value()) response.set_previous(std::move(*result.mutable_value()));
}

inline void Fill(v1::IncrementResponse& response, v1::Result& result) {
  response.set_value(result.number());
  response.set_revision(result.revision());
}

inline void Fill(v1::Result& response, v1::Result& result) { response.Swap(&result); }

}  // namespace gyre::rpc
