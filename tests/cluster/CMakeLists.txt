include(GoogleTest)

gyre_library(gyre_harness FOLDERS harness
  PUBLIC gyre_base gyre_checker gyre_client gyre_proto
  PRIVATE gyre_grpc)
set_source_files_properties(harness/cluster.cc PROPERTIES COMPILE_DEFINITIONS
  "GYRED_PATH=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gyred\";GYRE_PATH=\"${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gyre\"")
add_dependencies(gyre_harness gyred gyre)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(cluster_tests ${sources})
target_link_libraries(cluster_tests PRIVATE
  gyre_grpc gyre_harness gyre_membership gyre_rocks nlohmann_json::nlohmann_json
  GTest::gmock GTest::gtest_main)
set_source_files_properties(backup_test.cc PROPERTIES COMPILE_DEFINITIONS
  "FIXTURES_PATH=\"${PROJECT_SOURCE_DIR}/tests/fixtures\"")
set_source_files_properties(container_test.cc PROPERTIES COMPILE_DEFINITIONS
  "COMPOSE_PATH=\"${PROJECT_SOURCE_DIR}/scripts/compose\"")

# scripts/test picks by label: "slow" runs under --full only, and "containers" needs a release build.
function(gyre_cluster_tests label filter timeout)
  gtest_discover_tests(cluster_tests TEST_FILTER ${filter} NO_PRETTY_VALUES
    DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES LABELS ${label} TIMEOUT ${timeout})
endfunction()
gyre_cluster_tests(cluster "-Slow*:Containers.*" 600)
gyre_cluster_tests(slow "Slow*" 1800)
gyre_cluster_tests(containers "Containers.*" 3600)
