gyre_library(gyre_replication FOLDERS . ../data
  PUBLIC gyre_keyspace gyre_membership gyre_storage)
