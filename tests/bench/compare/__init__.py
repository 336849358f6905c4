"""Measures Gyre beside Valkey, Kvrocks and etcd. docs/performance.md gives the method."""
