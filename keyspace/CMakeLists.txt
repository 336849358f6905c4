gyre_library(gyre_keyspace FOLDERS . PUBLIC gyre_membership gyre_outcome absl::any_invocable)
