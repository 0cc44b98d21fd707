//! End-to-end tests: real processes, real clients, a cluster for each test. See `docs/testing.md`.

mod bad_input;
mod big_trees;
mod command_line;
mod damage;
mod dev;
mod failover;
mod followers;
mod hadoop_shell;
mod hadoop_suites;
mod hdfs_native;
mod leases;
mod permissions;
mod pipelines;
mod retries;
mod sdk;
mod stored_formats;
mod support;
