gyre_library(gyre_redis FOLDERS . PUBLIC gyre_replication PRIVATE gyre_outcome)
