//! The controller: from desired state to running replicas.
