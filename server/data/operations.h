// The operations on named keys, as operation.proto describes them. One that fails writes nothing.
#pragma once

#include "gyre/v1/operation.pb.h"
#include "server/data/draft.h"

namespace gyre::data {

// strings.cc
void Run(const v1::GetRequest& get, Draft& draft, v1::Result& result);
void Run(const v1::PutRequest& put, Draft& draft, v1::Result& result);
void Run(const v1::SpliceRequest& splice, Draft& draft, v1::Result& result);
// For a write that asks for the key's string. False if the key holds a hash, as the result says.
bool ReturnValue(const std::string& key, Draft& draft, v1::Result& result);

// numbers.cc
void Run(const v1::IncrementRequest& increment, Draft& draft, v1::Result& result);
void Run(const v1::AddFloatRequest& add, Draft& draft, v1::Result& result);

// hashes.cc
void Run(const v1::GetFieldsRequest& get, Draft& draft, v1::Result& result);
void Run(const v1::PutFieldsRequest& put, Draft& draft, v1::Result& result);
void Run(const v1::DeleteFieldsRequest& remove, Draft& draft, v1::Result& result);

// keys.cc
void Run(const v1::DeleteRequest& remove, Draft& draft, v1::Result& result);
void Run(const v1::InspectRequest& inspect, Draft& draft, v1::Result& result);
void Run(const v1::ExpireRequest& expire, Draft& draft, v1::Result& result);
void Run(const v1::CopyRequest& copy, Draft& draft, v1::Result& result);

}  // namespace gyre::data
