gyre_library(gyre_membership FOLDERS . PUBLIC gyre_base gyre_proto)
