# One test, because its cases share a cluster.
add_test(NAME clients_test
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh $<TARGET_FILE:gyred> $<TARGET_FILE:gyre>)
set_tests_properties(clients_test PROPERTIES LABELS clients TIMEOUT 900)
