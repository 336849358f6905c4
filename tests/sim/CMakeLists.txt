file(GLOB sources CONFIGURE_DEPENDS *.cc harness/*.cc)
add_executable(sim_tests ${sources})
target_link_libraries(sim_tests PRIVATE
  gyre_checker gyre_node gyre_test_support spdlog::spdlog GTest::gmock GTest::gtest_main)
add_test(NAME sim COMMAND sim_tests)

add_test(NAME sim_soak COMMAND sim_tests --gtest_filter=Swarm.KeepsEveryPromise)
set_tests_properties(sim_soak PROPERTIES LABELS slow ENVIRONMENT GYRE_SEEDS=20000)
