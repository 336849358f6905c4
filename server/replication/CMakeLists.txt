gyre_library(gyre_replication FOLDERS . ../data
  PUBLIC gyre_membership gyre_storage
  PRIVATE gyre_outcome)
