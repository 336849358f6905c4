gyre_library(gyre_base FOLDERS .
  PUBLIC absl::any_invocable absl::btree absl::flat_hash_map absl::flat_hash_set
         absl::inlined_vector absl::status absl::statusor absl::strings fmt::fmt)
