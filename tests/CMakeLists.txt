find_package(GTest CONFIG REQUIRED)

add_subdirectory(support)
add_subdirectory(checker)
add_subdirectory(unit)
add_subdirectory(sim)
add_subdirectory(cluster)
add_subdirectory(clients)
add_subdirectory(bench)
