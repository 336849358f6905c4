gyre_library(gyre_checker FOLDERS . PUBLIC gyre_base)
