//! Runs replicas as the pods of StatefulSets.
