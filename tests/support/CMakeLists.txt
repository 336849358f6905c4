gyre_library(gyre_test_support FOLDERS . PUBLIC gyre_storage)
