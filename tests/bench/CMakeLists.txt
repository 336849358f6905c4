add_executable(operations_bench operations_bench.cc)
target_link_libraries(operations_bench PRIVATE gyre_harness)

# The driver of `gyre bench`, aimed at the peers that compare/ measures.
add_executable(peer_bench peers/etcd_target.cc peers/main.cc peers/resp_target.cc)
protobuf_generate(TARGET peer_bench PROTOS peers/etcd.proto)
protobuf_generate(TARGET peer_bench PROTOS peers/etcd.proto LANGUAGE grpc
  GENERATE_EXTENSIONS .grpc.pb.h .grpc.pb.cc
  PLUGIN "protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
target_include_directories(peer_bench SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(peer_bench PRIVATE
  gyre_allocator gyre_cli gyre_grpc absl::synchronization CLI11::CLI11)

find_package(Python3 3.11 REQUIRED)
add_test(NAME compare_test COMMAND Python3::Interpreter -m unittest compare.compare_test
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})

find_package(OpenSSL REQUIRED)
add_executable(planner_bench planner_bench.cc ../unit/membership/rehearsal.cc)
target_link_libraries(planner_bench PRIVATE gyre_membership OpenSSL::Crypto)

add_executable(storage_bench storage_bench.cc)
target_link_libraries(storage_bench PRIVATE gyre_rocks)
