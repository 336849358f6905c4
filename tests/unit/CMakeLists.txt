# Builds the tests in one folder as the program FOLDER_tests.
function(gyre_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cc)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${folder} COMMAND ${folder}_tests)
endfunction()

gyre_unit_tests(checker gyre_checker)
gyre_unit_tests(storage gyre_rocks gyre_test_support RocksDB::rocksdb-shared spdlog::spdlog)
gyre_unit_tests(client gyre_cli gyre_grpc)
gyre_unit_tests(server gyre_node gyre_outcome gyre_redis gyre_runtime gyre_test_support)
set_property(SOURCE server/redis_commands_test.cc
  PROPERTY COMPILE_DEFINITIONS GYRE_DOCS="${PROJECT_SOURCE_DIR}/docs")
gyre_unit_tests(membership gyre_membership)
gyre_unit_tests(transfer gyre_transfer)
gyre_unit_tests(backup gyre_backup)
