# Messages and services are separate libraries, so that the state machines never see gRPC.
file(GLOB messages CONFIGURE_DEPENDS gyre/v1/*.proto)
set(services gyre/v1/admin.proto gyre/v1/backup.proto gyre/v1/kv.proto gyre/v1/peer.proto)

add_library(gyre_proto STATIC)
protobuf_generate(TARGET gyre_proto PROTOS ${messages})
target_include_directories(gyre_proto SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(gyre_proto PUBLIC protobuf::libprotobuf)

add_library(gyre_grpc STATIC)
protobuf_generate(TARGET gyre_grpc PROTOS ${services} LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_link_libraries(gyre_grpc PUBLIC gyre_proto gRPC::grpc++)

gyre_library(gyre_outcome FOLDERS . PUBLIC gyre_base gyre_proto)

add_library(gyre_health STATIC)
protobuf_generate(TARGET gyre_health PROTOS grpc/health/v1/health.proto)
protobuf_generate(TARGET gyre_health PROTOS grpc/health/v1/health.proto LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_link_libraries(gyre_health PUBLIC gyre_proto gRPC::grpc++)
