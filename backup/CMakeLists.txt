gyre_library(gyre_backup FOLDERS . PUBLIC gyre_membership PRIVATE PkgConfig::xxhash)
